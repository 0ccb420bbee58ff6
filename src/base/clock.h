#pragma once

#include <array>
#include <chrono>
#include <ctime>
#include <string>

namespace dsec {

// In whole microseconds: Boost reads 16 digits from JSON exactly, but not 17, and times identify things.
inline double unix_now() {
  const auto now = std::chrono::floor<std::chrono::microseconds>(std::chrono::system_clock::now());
  return std::chrono::duration<double>(now.time_since_epoch()).count();
}

// Like 2026-12-31T23:59:59Z.
inline std::string format_utc(double unix_seconds) {
  const auto seconds = static_cast<std::time_t>(unix_seconds);
  std::tm parts{};
  ::gmtime_r(&seconds, &parts);
  std::array<char, 32> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%FT%TZ", &parts)};
}

}  // namespace dsec
