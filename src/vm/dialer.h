#pragma once

#include <list>

#include "base/fd.h"
#include "base/polls.h"
#include "vm/guest_time.h"

namespace dsec::vm {

// Connects callers to the ports of a guest that has no agent, through its network card.
class Dialer {
 public:
  void take(Fd call, uint16_t port);

  void watch(Polls& polls) const;
  void advance(const Polls& polls);
  std::optional<Steady::time_point> due() const;

 private:
  struct Attempt {
    Fd call;
    Fd socket;
    uint16_t port;
    Steady::time_point deadline;
  };
  std::list<Attempt> attempts_;  // Oldest first.
};

}  // namespace dsec::vm
