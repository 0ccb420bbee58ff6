#pragma once

#include <sys/types.h>

#include <vector>

#include "backend/container/core_map.h"

// The threads of a sandbox's processes, as the host numbers them. Those that end meanwhile are passed over.
namespace dsec::backend {

std::vector<pid_t> threads_of(const std::vector<pid_t>& processes, size_t most);

enum class Doing { nothing, waiting_for_disk, computing };  // The last includes waiting for a core.
Doing doing_of(pid_t thread);
inline bool is_at_work(pid_t thread) { return doing_of(thread) != Doing::nothing; }

Cores cores_of(pid_t thread);  // Empty if it has ended.
bool pin(pid_t thread, const Cores& cores);

}  // namespace dsec::backend
