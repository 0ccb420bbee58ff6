#pragma once

#include <sys/types.h>

#include "guest/boot.h"

namespace dsec::guest {

inline constexpr const char* kAgentSocket = "/agent.sock";

// Stacks the volumes under the disk, and starts the agent there, as PID 1 of a namespace of its own. Returns
// its pid once it serves.
pid_t start_sandbox(const trunk::Start& start, Window& window, int cgroup_namespace);

}  // namespace dsec::guest
