#include "base/process.h"

#include <fcntl.h>
#include <linux/sched.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"

namespace dsec {

pid_t fork_with(uint64_t flags, Fd* pidfd, int cgroup) {
  int opened = -1;
  clone_args args{.flags = flags,
                  .pidfd = reinterpret_cast<uintptr_t>(&opened),
                  .exit_signal = SIGCHLD,
                  .cgroup = cgroup < 0 ? 0 : static_cast<uint64_t>(cgroup)};
  const auto pid = static_cast<pid_t>(::syscall(SYS_clone3, &args, sizeof args));
  if (pid > 0 && pidfd != nullptr) pidfd->reset(opened);
  return pid;
}

void keep_only(std::span<const int> fds, int first) {
  const int end = first + static_cast<int>(fds.size());
  // Copy the low ones out of the way first: one may sit where another is going.
  std::vector<int> sources;
  for (const int fd : fds) {
    sources.push_back(fd >= end ? fd : check(::fcntl(fd, F_DUPFD_CLOEXEC, end), "move a descriptor"));
  }
  for (const int source : sources) check(::dup2(source, first++), "move a descriptor");
  check(::close_range(end, ~0U, 0), "close descriptors");
}

std::vector<char*> pointers_to(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

// By number, because glibc 2.36 declares its pidfd functions without C linkage.
Fd try_open_pidfd(pid_t pid) { return Fd(static_cast<int>(::syscall(SYS_pidfd_open, pid, 0))); }

void kill_process(int pidfd) {
  if (::syscall(SYS_pidfd_send_signal, pidfd, SIGKILL, nullptr, 0) < 0 && errno != ESRCH) {
    throw system_error("kill a process");
  }
}

pid_t pid_of(int pidfd) {
  return static_cast<pid_t>(read_number_at(AT_FDCWD, "/proc/self/fdinfo/" + std::to_string(pidfd), "Pid:"));
}

static Fd open_in_proc(int pidfd, const std::string& name, int flags) {
  Fd file = open_at(AT_FDCWD, "/proc/" + std::to_string(pid_of(pidfd)) + "/" + name, flags);
  // While it lives, the number was still its own.
  if (wait_readable(pidfd, {})) throw system_error("open a process's " + name, ESRCH);
  return file;
}

Fd open_root_of(int pidfd) { return open_in_proc(pidfd, "root", O_RDONLY | O_DIRECTORY); }

Fd open_descriptor_of(int pidfd, int number) {
  return open_in_proc(pidfd, "fd/" + std::to_string(number), O_RDONLY);
}

Fd watch_children() {
  sigset_t signals;
  ::sigemptyset(&signals);
  ::sigaddset(&signals, SIGCHLD);
  ::sigprocmask(SIG_SETMASK, &signals, nullptr);
  ::signal(SIGCHLD, SIG_DFL);
  return Fd(check(::signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC), "watch children"));
}

uint64_t raise_file_limit() {
  rlimit files{};
  check(::getrlimit(RLIMIT_NOFILE, &files), "read the limit on open files");
  files.rlim_cur = files.rlim_max;
  check(::setrlimit(RLIMIT_NOFILE, &files), "raise the limit on open files");
  return files.rlim_cur;
}

std::vector<pid_t> cgroup_members(int dir, const std::string& group) {
  const std::string lines = read_file_at(dir, group + "/cgroup.procs");
  std::vector<pid_t> members;
  for (const std::string_view line : split(lines, '\n')) {
    if (const auto pid = parse_number<pid_t>(line); pid && *pid > 1) members.push_back(*pid);
  }
  return members;
}

void kill_cgroup_members(int dir, const std::string& group) {
  for (const pid_t pid : cgroup_members(dir, group)) ::kill(pid, SIGKILL);
}

bool wait_readable(int fd, std::chrono::milliseconds timeout) {
  pollfd watched{.fd = fd, .events = POLLIN};
  return check(TEMP_FAILURE_RETRY(::poll(&watched, 1, static_cast<int>(timeout.count()))), "poll") > 0;
}

}  // namespace dsec
