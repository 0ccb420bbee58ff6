#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/fd.h"

namespace dsec {

// fork() by clone3, with more CLONE_* flags. Only for single-threaded programs. With CLONE_PIDFD the
// parent gets `pidfd`; CLONE_INTO_CGROUP uses `cgroup`. Returns -1 and sets errno on failure.
pid_t fork_with(uint64_t flags, Fd* pidfd = nullptr, int cgroup = -1);

// Moves `fds` to the numbers from `first` on, open across exec, and closes all above them.
void keep_only(std::span<const int> fds, int first);

// A null-terminated array for exec. It points into `strings`.
std::vector<char*> pointers_to(const std::vector<std::string>& strings);

Fd try_open_pidfd(pid_t pid);
pid_t pid_of(int pidfd);                       // Throws if it has ended.
void kill_process(int pidfd);                  // No error if it has ended.
Fd open_root_of(int pidfd);                    // For reading. Throws if it has ended.
Fd open_descriptor_of(int pidfd, int number);  // Likewise.

// The processes of the cgroup `group` in `dir`, but for PID 1.
std::vector<pid_t> cgroup_members(int dir, const std::string& group);

// One pass over those, which a fork can outrun.
void kill_cgroup_members(int dir, const std::string& group);

// Blocks SIGCHLD, and returns a signalfd for it.
Fd watch_children();

// Raises the limit on open files to the most that is allowed, and returns that.
uint64_t raise_file_limit();

// False when the time ran out. A pidfd is readable once its process has ended.
bool wait_readable(int fd, std::chrono::milliseconds timeout);

}  // namespace dsec
