#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

namespace dsec::backend {

inline constexpr int kFirstHelperFd = 3;

// Starts a program without a fork, in a session of its own. It gets the node's stderr, and
// `fds` from kFirstHelperFd on, and nothing else: no terminal, descriptor, or blocked or ignored signal.
pid_t spawn_helper(const std::vector<std::string>& argv, const std::vector<std::string>& environment,
                   const std::vector<int>& fds);

}  // namespace dsec::backend
