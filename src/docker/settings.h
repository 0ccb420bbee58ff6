#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace dsec::docker {

// The table [docker] of the config: what becomes of Docker's defaults.
struct Settings {
  std::map<std::string, bool> network_rules{{"*", true}};
  uint64_t memory_limit_mb = 16384;
  uint64_t idle_stop = 0;  // Seconds, or 0 for never.
  std::string publish_address = "127.0.0.1";

  bool operator==(const Settings&) const = default;
};

}  // namespace dsec::docker
