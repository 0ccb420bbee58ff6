#include "backend/container/threads.h"

#include <sched.h>

namespace dsec::backend {

Cores cores_of(pid_t thread) {
  cpu_set_t set;
  Cores cores;
  if (::sched_getaffinity(thread, sizeof set, &set) < 0) return cores;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &set)) cores.push_back(core);
  }
  return cores;
}

bool pin(pid_t thread, const Cores& cores) {
  cpu_set_t set;
  CPU_ZERO(&set);
  for (const int core : cores) CPU_SET(core, &set);
  return ::sched_setaffinity(thread, sizeof set, &set) == 0;
}

}  // namespace dsec::backend
