#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

namespace dsec::daemon {

// One thing that a node needs of its host.
struct Finding {
  std::string name;
  bool is_met = false;
  std::string detail;
  std::string remedy;                 // With one, a finding that is met is a warning.
  std::optional<uint64_t> sandboxes;  // For how many a limit suffices.

  bool is_warning() const { return is_met && !remedy.empty(); }
};

// `probe` returns what it found, or throws what is wrong.
inline Finding examine(const char* name, const std::string& remedy,
                       const std::function<std::string()>& probe) {
  try {
    return {name, true, probe(), ""};
  } catch (const std::exception& error) {
    return {name, false, error.what(), remedy};
  }
}

// Commands for root, which take effect at once and after each boot.

std::string sysctl_command(std::string_view key, const auto& value) {
  return fmt::format("echo {0}={1} | tee /etc/sysctl.d/99-dsec-{0}.conf | sysctl -p -", key, value);
}

inline std::string modprobe_command(std::string_view module) {
  return fmt::format("modprobe {0} && echo {0} > /etc/modules-load.d/dsec-{0}.conf", module);
}

}  // namespace dsec::daemon
