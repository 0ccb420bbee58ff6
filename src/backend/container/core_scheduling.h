#pragma once

#include <sys/types.h>

namespace dsec::backend {

enum class CoreScheduling {
  present,
  not_in_kernel,
  not_needed
};  // The last on a host with one thread to a core.

CoreScheduling core_scheduling();

// While the process or a later descendant runs, no other work runs on that core's other threads. Does
// nothing unless core scheduling is present.
void keep_off_shared_cores(pid_t pid);

}  // namespace dsec::backend
