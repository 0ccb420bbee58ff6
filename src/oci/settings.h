#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace dsec::oci {

struct Mirror {
  std::string registry;
  std::string prefix;          // Of its repositories' names: empty, or ending in a slash.
  bool is_plain_http = false;  // As it was written.

  bool operator==(const Mirror&) const = default;
};

// How a node reaches registries. A registry is HOST[:PORT], as canonical_registry gives it.
struct Settings {
  std::string default_registry = "docker.io";  // For names without one. If empty, those are never pulled.
  std::string docker_config;                   // config.json, or its directory. If empty, Docker's own.
  std::vector<std::string> lent_registries;    // Those that every project reaches as the root does.
  std::map<std::string, std::vector<Mirror>> mirrors;  // By registry, in the order of trial.
  std::vector<std::string> insecure_registries;
  std::string ca_file;    // Trusted besides the host's authorities.
  double patience = 120;  // Seconds for which a request may make no headway, retries included.

  bool is_insecure(const std::string& registry) const;
  bool is_lent(const std::string& registry) const;
  bool operator==(const Settings&) const = default;
};

// These throw Code::invalid_argument. The first two also take a URL.
std::string parse_registry(std::string_view text);
Mirror parse_mirror(std::string_view text);  // HOST[:PORT][/PREFIX]
void check_mirrors(const Settings& settings);

}  // namespace dsec::oci
