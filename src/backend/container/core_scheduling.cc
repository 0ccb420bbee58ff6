#include "backend/container/core_scheduling.h"

#include <sys/prctl.h>

#include <cstdint>

#include "base/error.h"

namespace dsec::backend {

CoreScheduling core_scheduling() {
  uint64_t cookie = 0;
  if (::prctl(PR_SCHED_CORE, PR_SCHED_CORE_GET, 0UL, PR_SCHED_CORE_SCOPE_THREAD, &cookie) == 0)
    return CoreScheduling::present;
  return errno == ENODEV ? CoreScheduling::not_needed : CoreScheduling::not_in_kernel;
}

void keep_off_shared_cores(pid_t pid) {
  if (core_scheduling() != CoreScheduling::present) return;
  check(::prctl(PR_SCHED_CORE, PR_SCHED_CORE_CREATE, pid, PR_SCHED_CORE_SCOPE_THREAD_GROUP, 0UL),
        "give the sandbox whole cores");
}

}  // namespace dsec::backend
