#pragma once

#include <sys/types.h>

#include <chrono>
#include <string>
#include <vector>

#include "base/fd.h"

namespace dsec::vm {

// QEMU's process: another user's than the keeper, with no capability, in the sandbox's cgroups. It ends with
// this.
class Qemu {
 public:
  struct Setting {
    std::vector<std::string> arguments;
    std::vector<int> inherited;
    int mapper = -1;
    int errors = -1;
    std::vector<int> cgroup_entrances;
    bool is_keepers_equal = false;  // For a tool that reads nothing of the guest's.
  };
  explicit Qemu(const Setting& setting);
  Qemu(const Qemu&) = delete;
  Qemu& operator=(const Qemu&) = delete;
  ~Qemu();

  pid_t pid() const { return pid_; }
  int exit_fd() const { return pidfd_.get(); }
  int wait() const;                  // Its status, or the negative of a signal.
  std::string how_it_ended() const;  // Once it has.

  std::chrono::nanoseconds cpu_time() const;
  bool is_at_work() const;  // Computing, or waiting for a core, a disk or the store.

 private:
  Fd pidfd_;
  pid_t pid_;
};

}  // namespace dsec::vm
