#pragma once

#include "iam/caller.h"
#include "node/node.h"

namespace dsec::node {

struct Holdings {
  size_t projects = 0;  // Under it.
  size_t sandboxes = 0;
  size_t images = 0;
  size_t rollouts = 0;  // And their results.
};

// Rollouts, and the sandboxes of a cluster's other nodes, of which a node knows nothing. Each is given the
// project and those under it.
struct Dependents {
  std::function<async::Task<Holdings>(const std::vector<std::string>& projects)> count;
  std::function<async::Task<>(const std::vector<std::string>& projects)> remove;
};

// Returns what went with it. Without `is_forced` that is nothing, or else it throws Code::project_not_empty.
// The project's record goes last, so after a failure the call can be repeated.
async::Task<Holdings> remove_project(Node& node, Services& services, iam::Caller& caller,
                                     const std::string& path, bool is_forced, const Dependents& dependents);

}  // namespace dsec::node
