#pragma once

#include <chrono>
#include <cstdint>

namespace dsec::trunk {

// As a Wake has it.
template <typename Clock>
int64_t now_ns() {
  return Clock::now().time_since_epoch() / std::chrono::nanoseconds(1);
}

}  // namespace dsec::trunk
