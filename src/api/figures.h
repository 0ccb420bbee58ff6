#pragma once

#include <boost/json/object.hpp>

#include "api/route.h"

// How a node is doing, for /v1/status and /metrics.
namespace dsec::api {

// Those that are not kept anywhere, and so have to be measured.
struct Figures {
  uint64_t memory_bytes = 0;  // These two go by whichever bound on it is the nearest.
  uint64_t available_bytes = 0;
  uint64_t sandbox_memory_bytes = 0;
  double load = 0;
  std::map<node::State, uint64_t> sandboxes;  // The live ones.
  std::string hindrance;                      // Empty unless some wait for more than their turn.
};

async::Task<Figures> measure_figures(const Parts& parts);

boost::json::object object_of_figures(const Parts& parts, const Figures& figures);
std::string to_metrics(const Parts& parts, const Figures& figures);

// For Prometheus's discovery by HTTP: those nodes, at the address that the client has used.
std::string to_targets(const http::Exchange& exchange, const std::vector<std::string>& nodes);

}  // namespace dsec::api
