#pragma once

#include "member/mover.h"

namespace dsec::member {

// Removes from etcd what nobody needs any more, and writes again where this node's sandboxes have moved to,
// if etcd has lost that. It runs until the node stops.
async::Task<> keep_etcd_tidy(Common& common, const Mover& mover);

cluster::Etcd::Transaction forgetting(const std::string& node);  // Unless it is there.

}  // namespace dsec::member
