#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <set>

#include "base/fd.h"
#include "wire/frame.h"

namespace dsec::agent {

// Each file call, and each connection to a port, runs in a child with a command's rights, which takes the
// call's socket with it. If the child is killed, the node sees the socket close early. Workers are outside
// the sandbox's limits, or its commands could starve them. That of a watch stays, and is handed the later
// calls.
class Workers {
 public:
  // `network` is the namespace to work in, if the call needs it.
  void start(int socket, const wire::Frame& request, int network = -1);
  size_t count() const { return workers_.size(); }

  // Both ignore other processes.
  void stopped(pid_t pid) const;
  void reaped(pid_t pid);

 private:
  struct Watch {
    pid_t worker;
    Fd orders;
  };

  // In the child `kept`, whose first is the call's socket, have the numbers from 3 on.
  pid_t fork_worker(std::span<const int> kept, int network, const std::function<void()>& work);
  void serve_watch_step(int socket, const std::string& payload);

  std::set<pid_t> workers_;
  std::map<uint64_t, Watch> watches_;
};

}  // namespace dsec::agent
