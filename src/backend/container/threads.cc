#include "backend/container/threads.h"

#include <fcntl.h>
#include <sched.h>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"

namespace dsec::backend {

std::vector<pid_t> threads_of(const std::vector<pid_t>& processes, size_t most) {
  std::vector<pid_t> threads;
  for (const pid_t process : processes) {
    try {
      const Fd tasks = open_at(AT_FDCWD, "/proc/" + std::to_string(process) + "/task", O_PATH);
      for (const std::string& name : names_in(tasks.get())) {
        if (threads.size() == most) return threads;
        threads.push_back(parse_number<pid_t>(name).value());
      }
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it has ended.
    }
  }
  return threads;
}

// Not from `stat`, whose read waits for a process that is in the midst of an exec.
Doing doing_of(pid_t thread) {
  try {
    const std::string status = read_file_at(AT_FDCWD, "/proc/" + std::to_string(thread) + "/status");
    if (status.find("\nState:\tR") != std::string::npos) return Doing::computing;
    return status.find("\nState:\tD") != std::string::npos ? Doing::waiting_for_disk : Doing::nothing;
  } catch (const Error&) {
    return Doing::nothing;
  }
}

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
