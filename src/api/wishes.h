#pragma once

#include "cluster/watcher.h"
#include "node/spec.h"

// What a sandbox's arguments ask of a cluster's placement.
namespace dsec::api {

cluster::Wish wish_for(const std::string& project, const node::SandboxSpec& spec);

// Sandboxes reach each other only within a node. This gives the node of one that the rules name, if there is
// any.
async::Task<std::optional<std::string>> find_node_of_named(async::Loop& loop, cluster::Watcher& watcher,
                                                           const std::string& project,
                                                           const node::SandboxSpec& spec);
bool names_a_sandbox(const node::SandboxSpec& spec);

}  // namespace dsec::api
