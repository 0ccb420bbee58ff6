#include "vm/qemu.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "base/files.h"
#include "base/observation.h"
#include "base/process.h"

namespace dsec::vm {
namespace {

constexpr uid_t kQemusId = 1;

// That is an ordinary sleep, by its state.
bool waits_for_fuse(pid_t thread) try {
  const std::string place = read_file_at(AT_FDCWD, fmt::format("/proc/{}/wchan", thread));
  return place.starts_with("request_wait_answer") || place.find("fuse") != std::string::npos;
} catch (const Error&) {
  return false;
}

[[noreturn]] void become_qemu(const Qemu::Setting& setting) try {
  check(::dup2(setting.errors, STDERR_FILENO), "move a descriptor");
  for (const int entrance : setting.cgroup_entrances) write_all(entrance, "0");
  // When the host itself runs out of memory, a guest goes before the node and the keepers.
  write_control_at(AT_FDCWD, "/proc/self/oom_score_adj", "1000");
  // One touch would cost 2 MiB, and a freed page would stay.
  check(::prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0), "refuse huge pages");
  check(::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "give up setuid programs");
  const uid_t id = setting.is_keepers_equal ? 0 : kQemusId;
  check(::setresgid(id, id, id), "set the group");
  check(::setresuid(id, id, id), "set the user");
  check(::close_range(STDERR_FILENO + 1, ~0U, CLOSE_RANGE_CLOEXEC), "close descriptors");
  for (const int fd : setting.inherited) check(::fcntl(fd, F_SETFD, 0), "pass a descriptor on");
  std::vector<std::string> env{"MALLOC_ARENA_MAX=1"};
  if (setting.mapper >= 0) {
    check(::fcntl(setting.mapper, F_SETFD, 0), "pass a descriptor on");
    env.push_back("LD_PRELOAD=" + path_of_fd(setting.mapper));
  }
  ::execve(setting.arguments[0].c_str(), pointers_to(setting.arguments).data(), pointers_to(env).data());
  throw system_error("run " + setting.arguments[0]);
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  ::_exit(1);
}

}  // namespace

Qemu::Qemu(const Setting& setting) : pid_(check(fork_with(CLONE_PIDFD, &pidfd_), "start QEMU")) {
  if (pid_ == 0) become_qemu(setting);
}

Qemu::~Qemu() {
  ::kill(pid_, SIGKILL);
  ::waitpid(pid_, nullptr, 0);
}

int Qemu::wait() const {
  siginfo_t end{};
  ::waitid(P_PID, pid_, &end, WEXITED | WNOWAIT);
  return end.si_code == CLD_EXITED ? end.si_status : -end.si_status;
}

std::string Qemu::how_it_ended() const {
  const int status = wait();
  if (status >= 0) return fmt::format("QEMU ended with status {}", status);
  return fmt::format("QEMU was killed by SIG{}", ::sigabbrev_np(-status) ?: "RT");
}

std::chrono::nanoseconds Qemu::cpu_time() const {
  clockid_t clock{};
  timespec time{};
  if (::clock_getcpuclockid(pid_, &clock) == 0) ::clock_gettime(clock, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

bool Qemu::is_at_work() const {
  return std::ranges::any_of(threads_of({pid_}, SIZE_MAX),
                             [](pid_t thread) { return dsec::is_at_work(thread) || waits_for_fuse(thread); });
}

}  // namespace dsec::vm
