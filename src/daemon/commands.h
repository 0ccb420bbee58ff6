#pragma once

#include <cstdint>

#include "daemon/config.h"

// The configuration's data_dir is absolute here.
namespace dsec::daemon {

// Returns after SIGTERM or SIGINT. The sandboxes run on, and the next node process adopts them.
void serve(const Config& config);

// Tries what a node needs, weighs the kernel's limits against that many sandboxes, and prints what it
// found. False if a node can't run here.
bool doctor(const Config& config, uint64_t sandboxes, bool as_json, bool may_open_kvm);

}  // namespace dsec::daemon
