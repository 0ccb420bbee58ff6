#pragma once

#include <sys/types.h>

#include <set>

#include "wire/frame.h"

namespace dsec::agent {

// Each file call, and each connection to a port, runs in a child with a command's rights, which takes the
// call's socket with it. If the child is killed, the node sees the socket close early. Workers are outside
// the sandbox's limits, or its commands could starve them.
class Workers {
 public:
  // `network` is the namespace to work in, if the call needs it.
  void start(int socket, const wire::Frame& request, int network = -1);
  size_t count() const { return workers_.size(); }

  // Both ignore other processes.
  void stopped(pid_t pid) const;
  void reaped(pid_t pid) { workers_.erase(pid); }

 private:
  std::set<pid_t> workers_;
};

}  // namespace dsec::agent
