#pragma once

#include <sys/types.h>

#include <filesystem>
#include <string>
#include <vector>

#include "base/fd.h"
#include "daemon/config.h"

namespace dsec::daemon {

// A real node in a child process, on a data directory of its own. Destroying it ends the node and its
// sandboxes. Only for a program with one thread.
class TrialNode {
 public:
  struct Outcome {
    int exit_code = 0;
    std::string last_line;  // Of stdout and stderr together.
  };

  explicit TrialNode(Config config);  // Throws why it doesn't start.
  TrialNode(const TrialNode&) = delete;
  TrialNode& operator=(const TrialNode&) = delete;
  ~TrialNode();

  // Runs `dsec` with these words against it.
  Outcome call(std::vector<std::string> words) const;

  std::filesystem::path pids_cgroup() const;

 private:
  // A process whose output goes to a file in memory.
  struct Child {
    pid_t pid = 0;
    Fd pidfd;
    Fd output;
  };

  static Outcome finish(const Child& child);

  Config config_;
  Fd directory_;
  std::string endpoint_;
  Child node_;
};

}  // namespace dsec::daemon
