#pragma once

#include <vector>

#include "agent/poll_set.h"
#include "base/fd.h"

namespace dsec::agent {

// The output pipes of commands that have ended. What those left running may still write there, and
// would block on a full pipe or die on a closed one.
class Drains {
 public:
  Drains();

  // /dev/null, opened before any command could replace it.
  int null() const { return null_.get(); }

  // Throws away what the pipe holds, without copying it. False when its last writer has gone.
  bool discard(int pipe) const;

  void adopt(Fd pipe);
  void watch(PollSet& polls) const;
  void advance(const PollSet& polls);

 private:
  Fd null_;
  std::vector<Fd> pipes_;
};

}  // namespace dsec::agent
