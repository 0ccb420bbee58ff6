#pragma once

#include <cstdint>
#include <string>

#include "cluster/settings.h"

// The two ends of a benchmark of the real gateway.
namespace dsec::simulation {

// SIMULATED nodes: they speak the real link, over the real TLS, and start nothing. It never returns.
void run_nodes(const cluster::Settings& settings, size_t count);

struct Load {
  uint16_t port = 0;
  std::string token;
  std::string job;
  size_t creations = 0;
  size_t connections = 0;
  bool only_asks_for_health = false;
};

// Makes keyed creations as the SDK does, and prints their times as JSON.
void run_load(const Load& load);

}  // namespace dsec::simulation
