#pragma once

#include <cstdint>
#include <optional>

#include "daemon/config.h"

// The configuration's data_dir is absolute here.
namespace dsec::daemon {

// Returns after SIGTERM or SIGINT. The sandboxes run on, and the next node process adopts them.
enum class Role { alone, in_cluster };
void serve(const Config& config, Role role);

// Likewise. It also takes clients from a socket that its parent has left it, if one is given.
void run_gateway(const Config& config, std::optional<int> listening_socket);

// Tries what a node needs, weighs the kernel's limits against that many sandboxes, and prints what it
// found. False if a node can't run here.
bool doctor(const Config& config, uint64_t sandboxes, bool as_json, bool may_open_kvm);

}  // namespace dsec::daemon
