#pragma once

#include <algorithm>
#include <chrono>
#include <optional>
#include <utility>

#include "vm/qemu.h"

namespace dsec::vm {

using Steady = std::chrono::steady_clock;

inline std::optional<Steady::time_point> sooner(std::optional<Steady::time_point> one,
                                                std::optional<Steady::time_point> other) {
  return one && other ? std::min(one, other) : one ? one : other;
}

// The time that the host has given a guest. Its waits for a core, a disk or the store don't count.
class GuestTime {
 public:
  // Since the restart, as far as it has been sampled by these calls.
  std::chrono::nanoseconds sample(const Qemu& qemu) {
    const Steady::time_point now = Steady::now();
    const auto before = std::exchange(sampled_at_, now);
    const std::chrono::nanoseconds cpu_before = std::exchange(cpu_time_, qemu.cpu_time());
    if (!before) return given_;
    const auto passed = std::min<std::chrono::nanoseconds>(now - *before, std::chrono::seconds(1));
    return given_ += qemu.is_at_work() ? std::clamp(cpu_time_ - cpu_before, {}, passed) : passed;
  }
  void restart() { *this = {}; }

 private:
  std::optional<Steady::time_point> sampled_at_;
  std::chrono::nanoseconds cpu_time_{};
  std::chrono::nanoseconds given_{};
};

}  // namespace dsec::vm
