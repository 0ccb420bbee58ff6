#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace dsec::e2b {

// The table [e2b] of the config.
struct Settings {
  std::map<std::string, bool> network_rules{{"*", true}};  // Of a sandbox with access to the internet.
  uint64_t memory_limit_mb = 4096;
  std::string image_key = "image";  // Of the metadata that names the image, in place of the template.

  bool operator==(const Settings&) const = default;
};

}  // namespace dsec::e2b
