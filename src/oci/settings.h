#pragma once

#include <map>
#include <string>
#include <vector>

namespace dsec::oci {

struct Mirror {
  std::string registry;
  std::string prefix;  // Of its repositories' names: empty, or ending in a slash.

  bool operator==(const Mirror&) const = default;
};

// How a node reaches registries. A registry is HOST[:PORT], as canonical_registry gives it.
struct Settings {
  std::string default_registry = "docker.io";  // For names without one. If empty, those are never pulled.
  std::string docker_config;                   // A directory. If empty, Docker's own.
  std::map<std::string, std::vector<Mirror>> mirrors;  // By registry, in the order of trial.
  std::vector<std::string> insecure_registries;
  std::string ca_file;   // Trusted besides the host's authorities.
  double patience = 120;  // Seconds for which a request may make no headway, retries included.

  bool operator==(const Settings&) const = default;
};

}  // namespace dsec::oci
