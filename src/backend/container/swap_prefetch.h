#pragma once

#include <sys/types.h>

#include <functional>

namespace dsec::backend {

// Has the kernel read the process's private memory back from swap, in large reads and ahead of its faults.
// It is only advice, so nothing here is an error.
void prefetch_from_swap(pid_t pid, const std::function<bool()>& is_wanted);

}  // namespace dsec::backend
