#pragma once

#include <string>

namespace dsec::telemetry {

struct LogSettings {
  std::string format = "text";  // Or "json".
  std::string level = "info";   // As spdlog names them.

  bool operator==(const LogSettings&) const = default;
};

}  // namespace dsec::telemetry
