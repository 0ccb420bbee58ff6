#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <tuple>
#include <vector>

// What /proc tells of other processes. Those that end meanwhile are passed over.
namespace dsec {

struct LiveProcess {
  int pid = 0;  // As its own namespace knows it.
  std::string command;

  auto fields() { return std::tie(pid, command); }
};

std::optional<LiveProcess> describe_process(pid_t pid);

std::vector<pid_t> threads_of(const std::vector<pid_t>& processes, size_t most);

enum class Doing { nothing, waiting_for_disk, computing };  // The last includes waiting for a core.
Doing doing_of(pid_t thread);
inline bool is_at_work(pid_t thread) { return doing_of(thread) != Doing::nothing; }

}  // namespace dsec
