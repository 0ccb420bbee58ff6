#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "backend/backend.h"
#include "base/fd.h"

namespace dsec::backend {

// The cgroups of one node: a root of its own in each hierarchy, and in it a group for each sandbox,
// which holds the commands. Agents stay outside those, so that a sandbox at its limits still answers.
class Cgroups {
 public:
  // The arguments are those of make_cgroup_roots.
  Cgroups(int links, const std::string& name, const std::string& parent);
  ~Cgroups();  // Removes the root if no sandbox is left in it.

  bool is_v1() const { return v1_; }

  // Puts the process that will start the agents where they belong.
  void place_spawner(pid_t pid) const;

  // Returns the descriptors that the agent needs, from wire::kCommandGroupsFd on.
  std::vector<Fd> create(const std::string& id, const Limits& limits) const;
  Usage usage(const std::string& id) const;
  void kill_commands(const std::string& id) const;  // One pass, which a fork can outrun.
  void remove(const std::string& id) const;         // Its processes must have ended.

 private:
  struct Root {
    std::string path;
    Fd dir;
  };
  enum Controller { kMemory, kCpu, kPids };

  int root(Controller controller) const { return roots_[v1_ ? controller : 0].dir.get(); }
  void limit_v1(const std::string& id, const Limits& limits) const;
  void limit_v2(const std::string& id, const Limits& limits) const;

  bool v1_;
  std::vector<Root> roots_;  // On v1, one for each Controller.
};

}  // namespace dsec::backend
