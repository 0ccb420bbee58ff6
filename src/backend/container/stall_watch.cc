#include "backend/container/stall_watch.h"

#include <fcntl.h>

#include "base/files.h"
#include "base/process.h"

namespace dsec::backend {

bool StallWatch::is_stuck(int pidfd) {
  const auto before = std::exchange(switches_, std::nullopt);
  const std::string process = "/proc/" + std::to_string(pid_of(pidfd));
  // The name of the kernel function that it sleeps in.
  if (read_file_at(AT_FDCWD, process + "/wchan").find("pipe") == std::string::npos) return false;
  switches_ = read_number_at(AT_FDCWD, process + "/status", "voluntary_ctxt_switches:");
  return switches_ == before;
}

}  // namespace dsec::backend
