#pragma once

#include <sys/types.h>

#include <set>

#include "wire/frame.h"

namespace dsec::agent {

// Each file call runs in a child with a command's rights, which takes the call's socket with it. If
// the child is killed, the node sees the socket close early. Workers are outside the sandbox's limits,
// or its commands could starve them.
class FileWorkers {
 public:
  void start(int socket, const wire::Frame& request);
  size_t count() const { return workers_.size(); }

  // Both ignore other processes.
  void stopped(pid_t pid) const;
  void reaped(pid_t pid) { workers_.erase(pid); }

 private:
  std::set<pid_t> workers_;
};

}  // namespace dsec::agent
