#pragma once

#include <filesystem>
#include <vector>

#include "daemon/finding.h"

// For how many busy sandboxes each of the kernel's limits suffices. Fewer than `wanted` is a warning.
namespace dsec::daemon {

std::vector<Finding> weigh_kernel_limits(uint64_t wanted);

// The lowest pids.max of a node's cgroup and those above it.
Finding weigh_cgroup_tasks(const std::filesystem::path& cgroup, uint64_t wanted);

// For a host that mounts layers through loop devices.
Finding weigh_loop_devices();

}  // namespace dsec::daemon
