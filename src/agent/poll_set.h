#pragma once

#include <poll.h>

#include <optional>
#include <vector>

#include "agent/clock.h"

namespace dsec::agent {

// What one turn of the agent's loop waits for. With no deadline it sleeps until something happens.
class PollSet {
 public:
  void watch(int fd, short events);  // A negative descriptor is ignored.
  void wake_at(Clock::time_point when);
  void wait();
  short events(int fd) const;

 private:
  std::vector<pollfd> watched_;
  std::optional<Clock::time_point> deadline_;
};

}  // namespace dsec::agent
