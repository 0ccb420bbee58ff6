#pragma once

#include <algorithm>
#include <optional>

#include "agent/clock.h"
#include "base/polls.h"

namespace dsec::agent {

// What one turn of the agent's loop waits for. With no deadline it sleeps until something happens.
class PollSet : public Polls {
 public:
  void wake_at(Clock::time_point when) {
    if (!Clock::is_stopped() || when <= Clock::now()) deadline_ = std::min(deadline_.value_or(when), when);
  }
  void wait() { Polls::wait(deadline_ ? std::optional(*deadline_ - Clock::now()) : std::nullopt); }

 private:
  std::optional<Clock::time_point> deadline_;
};

}  // namespace dsec::agent
