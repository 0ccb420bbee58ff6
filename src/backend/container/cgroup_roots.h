#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "base/fd.h"

namespace dsec::backend {

// In a node's cgroup, the one that holds the spawner, the cache processes and the agents.
inline constexpr const char* kAgentsGroup = "agents";

// 1 or 2. Throws Code::missing_feature if the host lacks the memory, cpu or pids controller.
int cgroup_version();

// Where a node's cgroup goes. Without a `parent`, it is a scope of its own under systemd. Elsewhere, v1
// stays beneath the node's own cgroup, and v2 uses the top, because there a cgroup with processes can't
// have limited children.
struct CgroupPlace {
  Fd links;  // A directory that remembers the place, so that a restarted node finds its sandboxes.
  std::string name;
  std::string parent;  // A path within the hierarchy.
};

// Makes the node's cgroup, ready for limited children, unless it exists. Returns its path: one on v2; on
// v1, those for memory, cpu, pids and cpuacct. `spawner` is moved into a scope, which can't be without a
// process.
std::vector<std::string> make_cgroup_roots(const CgroupPlace& place, pid_t spawner);

// On v1, the node's cgroup in the freezer's hierarchy. Throws Code::missing_feature if the host has none.
std::string make_freezer_root(const CgroupPlace& place);
std::string find_freezer_root(const CgroupPlace& place);  // Empty if it has not been made.

// Waits a little for the last of its processes to leave, and takes its subgroups with it. No error if it is
// missing.
void remove_group(int dir, const std::string& name);
std::vector<std::string> subgroups_of(int group);

// Whether the path is that of a scope, which only systemd may remove.
bool is_scope(const std::string& root);

}  // namespace dsec::backend
