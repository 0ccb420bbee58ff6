#pragma once

#include <vector>

#include "base/fd.h"
#include "spawner/lane_protocol.h"

namespace dsec::spawner {

// For a child of a lane's keeper: becomes a cell's PID 1, and returns when its program has ended, or runs
// the interpreter.
void enter_room(const Room& room, std::vector<Fd>& fds);

}  // namespace dsec::spawner
