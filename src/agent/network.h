#pragma once

#include <optional>

#include "agent/poll_set.h"
#include "base/fd.h"

namespace dsec::agent {

// The network namespace of the sandbox's commands: loopback alone, unless the node links it.
//
// It is more than a third of an idle sandbox's memory, and holds nothing once no process is left. So
// it is dropped soon after that, and made again for the next command, which takes a millisecond. The
// agent stays outside it, in the spawner's, since nothing can return to that one. In a guest there is
// only the kernel's first.
class Network {
 public:
  // Makes it if need be, and keeps it until no_process_is_left().
  int hold();
  int keep();  // For good.
  void no_process_is_left();

  void watch(PollSet& polls) const;
  void advance();

 private:
  Fd namespace_;
  bool is_kept_ = false;
  std::optional<Clock::time_point> drop_at_;
};

}  // namespace dsec::agent
