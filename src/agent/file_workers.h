#pragma once

#include <sys/types.h>

#include <map>
#include <string>

#include "agent/command_groups.h"
#include "wire/frame.h"

namespace dsec::agent {

// Each file call runs in a child with a command's rights, which takes the call's socket with it. If
// the child is killed, the node sees the socket close early.
class FileWorkers {
 public:
  explicit FileWorkers(CommandGroups& groups) : groups_(groups) {}

  void start(int socket, const wire::Frame& request);
  size_t count() const { return workers_.size(); }

  // Both ignore other processes.
  void stopped(pid_t pid) const;
  void reaped(pid_t pid);

 private:
  CommandGroups& groups_;
  std::map<pid_t, std::string> workers_;  // To its group, if it has one.
};

}  // namespace dsec::agent
