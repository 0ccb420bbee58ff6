#pragma once

#include <string>

#include "backend/backend.h"

namespace dsec::backend {

uint64_t host_memory_bytes();
bool host_has_swap();

// `node_group` is the path of the node's memory cgroup.
HostMemory measure_host_memory(const std::string& node_group, bool v1);

}  // namespace dsec::backend
