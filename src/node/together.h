#pragma once

#include "node/sandbox.h"

namespace dsec::node {

using SandboxChange = std::function<async::Task<>(Sandbox&)>;

// Changes all at once, and passes over those that end meanwhile. Then it throws the first other error.
async::Task<> change_together(async::Loop& loop, const std::vector<std::shared_ptr<Sandbox>>& sandboxes,
                              const SandboxChange& change);

}  // namespace dsec::node
