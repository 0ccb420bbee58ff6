#pragma once

#include "backend/fncall/room.h"

namespace dsec::backend {

// Follows a cell's program from its order until all of the cell's processes have ended, and gives its
// exit, output and usage. `init` is the pidfd of the cell's PID 1.
Ran supervise(const Room& cell, int init, bool is_warm, const Run& run, const std::string& order);

}  // namespace dsec::backend
