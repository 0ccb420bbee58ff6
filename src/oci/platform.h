#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace dsec::oci {

// Under Go's names, and without the variant that goes without saying, such as v8 of arm64.
struct Platform {
  std::string os;
  std::string architecture;
  std::string variant;

  std::string text() const;
  bool operator==(const Platform&) const = default;
};

Platform platform_of(std::string_view os, std::string_view architecture, std::string_view variant);

// [linux/]ARCHITECTURE[/VARIANT], or the host's if empty. Throws Code::invalid_argument.
Platform parse_platform(std::string_view text);

// Null unless what was built for `offered` runs on `wanted`. More is better.
std::optional<double> fitness(const Platform& offered, const Platform& wanted);

}  // namespace dsec::oci
