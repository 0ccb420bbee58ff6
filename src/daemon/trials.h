#pragma once

#include <vector>

#include "daemon/config.h"
#include "daemon/finding.h"

namespace dsec::daemon {

// Mounts a layer, starts a node, and tries each feature in a sandbox. What depends on a failure is left
// out. It all happens in a new data directory, on the real one's file system, so a running node doesn't
// notice. Only for a program with one thread, which ends up in a mount namespace of its own.
std::vector<Finding> run_trials(const Config& config, uint64_t sandboxes);

}  // namespace dsec::daemon
