#pragma once

#include "daemon/config.h"

// The configuration's data_dir is absolute here.
namespace dsec::daemon {

// Returns after SIGTERM or SIGINT. The sandboxes run on, and the next node process adopts them.
void serve(const Config& config);

// Prints what the host offers, and tries a real sandbox. False if a node can't run here.
bool doctor(const Config& config, bool as_json);

}  // namespace dsec::daemon
