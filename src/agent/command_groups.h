#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <vector>

namespace dsec::agent {

// A cgroup for each running command, within the sandbox's limits. Process groups miss `setsid`;
// nothing leaves a cgroup. Empty groups are used again.
class CommandGroups {
 public:
  explicit CommandGroups(bool v1) : v1_(v1) {}

  std::string acquire();

  // False if processes are left in the group, which then keeps its name.
  bool release(const std::string& group);

  // Like fork(), but the child is not within the limits until it has called join(). That works even
  // at the process limit, so that a full sandbox still answers.
  struct Forked {
    pid_t pid;
    bool joined;
  };
  Forked fork_into(const std::string& group) const;
  void join(const std::string& group) const;
  void enlist(const std::string& group, pid_t pid) const;  // Makes it a member now, if it is not yet one.

  // Repeat this until the group is empty, then discard the group instead of releasing it.
  void kill(const std::string& group) const;
  bool is_empty(const std::string& group) const;
  bool discard(const std::string& group);

  std::vector<pid_t> members(const std::string& group) const;

  // For a group that was given up with processes in it: one round of killing. True when none is left.
  bool purge(const std::string& group);
  bool purge_all();

 private:
  bool v1_;
  uint64_t made_ = 0;
  std::vector<std::string> free_;
  std::vector<std::string> occupied_;  // By what ended commands left running.
};

}  // namespace dsec::agent
