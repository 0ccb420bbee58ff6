#pragma once

#include <chrono>
#include <optional>

#include "trunk/trunk.h"
#include "vm/guest_time.h"

namespace dsec::vm {

// A call of the keeper's own. Returns the connection.
Fd call_agent(trunk::Trunk& trunk, wire::Type type, std::string_view payload = {});

// Root in a guest can stop its agent or its kernel, and then no timeout inside runs out. This pings an agent
// that is silent while calls wait. Only the time that the host has given the guest counts against it.
class Watchdog {
 public:
  using Time = std::chrono::steady_clock::time_point;

  explicit Watchdog(std::chrono::microseconds patience) : patience_(patience) {}

  // Call this at every turn while the guest runs. Returns when it needs the next, or throws.
  std::optional<Time> tend(trunk::Trunk& trunk, const Qemu& qemu);
  void rest() { looked_at_.reset(); }

 private:
  std::chrono::nanoseconds patience_;
  uint64_t replies_ = 0;
  Fd ping_;
  std::optional<Time> looked_at_;
  GuestTime silence_;
};

}  // namespace dsec::vm
