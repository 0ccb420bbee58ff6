#pragma once

#include <cstdint>
#include <optional>

#include "trunk/messages.h"

namespace dsec::guest {

// Puts right what a snapshot has frozen or copied: the clock, the kernel's randomness and the address.
class Waking {
 public:
  void wake(const trunk::Wake& wake);
  void take_address(const trunk::Address& address);
  int64_t skew_ns() const { return skew_ns_; }  // For wire::Skew.

 private:
  int64_t skew_ns_ = 0;
  std::optional<int64_t> realtime_lead_ns_;  // Of the host's time of day, over this kernel's monotonic clock.
  uint32_t address_ = 0;
};

}  // namespace dsec::guest
