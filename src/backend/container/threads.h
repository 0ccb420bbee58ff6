#pragma once

#include <sys/types.h>

#include "backend/container/core_map.h"
#include "base/observation.h"

// The threads of a sandbox's processes, as the host numbers them. Those that end meanwhile are passed over.
namespace dsec::backend {

Cores cores_of(pid_t thread);  // Empty if it has ended.
bool pin(pid_t thread, const Cores& cores);

}  // namespace dsec::backend
