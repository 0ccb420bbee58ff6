#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

namespace dsec {

inline constexpr int kFirstHelperFd = 3;

// Starts a program without a fork, in a session of its own. It gets the node's stderr, and
// `fds` from kFirstHelperFd on, and nothing else: no terminal, descriptor, or blocked or ignored signal.
pid_t spawn_helper(const std::vector<std::string>& argv, const std::vector<std::string>& environment,
                   const std::vector<int>& fds);

std::vector<std::string> own_environment();

// For a helper that outlives the node, before it has threads. It lets go of the node's mounts, which would
// otherwise last as long, and is among the last that the kernel kills for memory.
void settle_as_helper(const std::string& layer_mounts);

}  // namespace dsec
