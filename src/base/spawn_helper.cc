#include "base/spawn_helper.h"

#include <fcntl.h>
#include <sched.h>
#include <spawn.h>
#include <sys/mount.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

#include "base/error.h"
#include "base/files.h"
#include "base/process.h"

namespace dsec {

pid_t spawn_helper(const std::vector<std::string>& argv, const std::vector<std::string>& environment,
                   const std::vector<int>& fds) {
  const int end = kFirstHelperFd + static_cast<int>(fds.size());
  std::vector<Fd> copies;  // Out of the way, since one may sit where another is going.
  copies.reserve(fds.size());
  for (const int fd : fds) copies.emplace_back(check(::fcntl(fd, F_DUPFD_CLOEXEC, end), "copy a descriptor"));

  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  for (int number = kFirstHelperFd; const Fd& copy : copies) {
    ::posix_spawn_file_actions_adddup2(&actions, copy.get(), number++);
  }
  ::posix_spawn_file_actions_addclosefrom_np(&actions, end);
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO}) {
    ::posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);
  }
  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  sigset_t signals;
  ::sigemptyset(&signals);
  ::posix_spawnattr_setsigmask(&attributes, &signals);
  std::memset(&signals, 0xff, sizeof signals);  // sigfillset() skips glibc's two, which would be ignored.
  ::posix_spawnattr_setsigdefault(&attributes, &signals);
  ::posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

  pid_t pid = 0;
  const int error = ::posix_spawn(&pid, argv[0].c_str(), &actions, &attributes, pointers_to(argv).data(),
                                  pointers_to(environment).data());
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw system_error("start " + argv[0], error);
  return pid;
}

std::vector<std::string> own_environment() {
  std::vector<std::string> variables;
  for (char** variable = environ; *variable != nullptr; ++variable) variables.emplace_back(*variable);
  return variables;
}

void settle_as_helper(const std::string& layer_mounts) {
  check(::unshare(CLONE_NEWNS), "make a mount namespace");
  check(::chdir("/"), "leave the node's mounts");
  check(::umount2(layer_mounts.c_str(), MNT_DETACH), "drop the node's mounts");
  try {
    write_control_at(AT_FDCWD, "/proc/self/oom_score_adj", "-999");
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it keeps the node's score, far below a command's.
  }
}

}  // namespace dsec
