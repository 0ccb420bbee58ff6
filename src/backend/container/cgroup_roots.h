#pragma once

#include <string>
#include <vector>

namespace dsec::backend {

// 1 or 2. Throws Code::missing_feature if the host lacks the memory, cpu or pids controller.
int cgroup_version();

// Makes the cgroup `name`, ready for limited children, and returns its path: one on v2; on v1, those
// for memory, cpu and pids.
//
// `parent` is a path within the hierarchy. Without one, v1 stays beneath the node's own cgroup, and v2
// uses the top, because there a cgroup with processes can't have limited children. Links in the
// directory `links` remember the place, so that a restarted node finds the sandboxes that live on.
std::vector<std::string> make_cgroup_roots(int links, const std::string& name, const std::string& parent);

}  // namespace dsec::backend
