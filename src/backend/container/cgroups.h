#pragma once

#include <sys/types.h>

#include <mutex>
#include <string>
#include <vector>

#include "backend/backend.h"
#include "backend/container/cgroup_roots.h"
#include "backend/container/freezer_v1.h"
#include "backend/container/memory_group.h"
#include "base/fd.h"

namespace dsec::backend {

// The cgroups of one node: a root of its own in each hierarchy, and in it a group for each sandbox,
// which holds the commands. Agents stay outside those, so that a sandbox at its limits still answers.
class Cgroups {
 public:
  explicit Cgroups(CgroupPlace place);
  ~Cgroups();  // Removes the root if no sandbox is left in it.

  bool is_v1() const { return v1_; }

  // Puts the spawner or the cache where the agents belong, and makes the root if it is missing: at the
  // first call, which precedes the calls below, and after systemd has removed an empty scope.
  void place_helper(pid_t pid);

  // Returns the descriptors that the agent needs, from wire::kCommandGroupsFd on.
  std::vector<Fd> create(const std::string& id, const Limits& limits) const;

  // Its parts, for a group that has no agent and no subgroups. The last gives the files in which a process
  // writes "0" to join it.
  void make(const std::string& id) const;
  void set_limits(const std::string& id, const Limits& limits) const;
  std::vector<Fd> open_entrances(const std::string& id) const;
  std::vector<pid_t> members(const std::string& id) const;
  void remove_all(std::string_view prefix) const;

  Usage usage(const std::string& id) const;
  std::optional<double> cpu_seconds(const std::string& id) const;
  uint64_t processes(const std::string& id) const;
  bool has_reached_process_limit(const std::string& id) const;
  HostMemory host_memory() const;
  void stop_yielding(const std::string& id) const;  // Ends best effort, if it can.
  MemoryGroup memory(const std::string& id) const;
  std::vector<pid_t> commands(const std::string& id) const;  // Their processes.
  void kill_commands(const std::string& id) const;           // One pass, which a fork can outrun.
  void remove(const std::string& id) const;                  // Its processes must have ended.

  // Of the commands. While they are frozen they may be swapped out.
  void freeze(const std::string& id) const;
  void await_stillness(const std::string& id) const;  // After a freeze.
  void thaw(const std::string& id) const;
  bool is_frozen(const std::string& id) const;  // False if there is no such sandbox.

 private:
  struct Root {
    std::string path;
    Fd dir;
  };
  enum Controller { kMemory, kCpu, kPids, kCpuTime };

  int root(Controller controller) const { return roots_[v1_ ? controller : 0].dir.get(); }
  void limit_cpu(const std::string& id, double cores) const;
  void set_class(const std::string& id, CpuClass cpu_class) const;

  CgroupPlace place_;
  bool v1_;
  FreezerV1 freezer_{place_};
  mutable std::mutex placing_;
  std::vector<Root> roots_;  // On v1, one for each Controller.
};

}  // namespace dsec::backend
