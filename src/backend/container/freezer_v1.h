#pragma once

#include <sys/types.h>

#include <functional>
#include <mutex>
#include <string>
#include <vector>

#include "backend/container/cgroup_roots.h"

namespace dsec::backend {

// On cgroup v1 the freezer is a hierarchy of its own. Processes are moved there only at a pause, so that
// creations and commands don't pay for it.
class FreezerV1 {
 public:
  explicit FreezerV1(const CgroupPlace& place) : place_(place) {}
  ~FreezerV1();  // Removes the root if no sandbox is left in it.

  void freeze(const std::string& id, const std::function<std::vector<pid_t>()>& list_processes) const;
  void thaw(const std::string& id) const;
  bool is_frozen(const std::string& id) const;
  bool is_still(const std::string& id) const;  // The freeze has reached every process.
  void remove(const std::string& id) const;

 private:
  std::string find_group(const std::string& id) const;  // Empty if it was never paused.

  const CgroupPlace& place_;
  mutable std::mutex making_root_;
};

}  // namespace dsec::backend
