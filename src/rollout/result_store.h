#pragma once

#include "store/objects.h"

namespace dsec::rollout {

// The shared store, or else a directory in the node's own. What that holds from before the node had a shared
// store is still read and removed, by this node.
std::shared_ptr<store::Objects> open_results(const store::Settings& shared, const std::string& data_dir);

}  // namespace dsec::rollout
