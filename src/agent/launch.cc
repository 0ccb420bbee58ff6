#include "agent/launch.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "agent/privileges.h"
#include "agent/surroundings.h"
#include "base/files.h"
#include "base/process.h"
#include "base/text.h"

namespace dsec::agent {
namespace {

constexpr int kFailureFd = 3;

// Before any path is used: /proc/self/fd would lead to the agent's descriptors.
void take_streams(const Wiring::Theirs& streams, int& report) {
  std::vector<int> kept{streams.standard[0], streams.standard[1], streams.standard[2], report};
  for (const auto& [number, fd] : streams.others) kept.push_back(fd);
  keep_only(kept, 0);
  report = kFailureFd;
  check(::fcntl(report, F_SETFD, FD_CLOEXEC), "close a pipe on exec");
  for (int place = kFailureFd + 1; const auto& [number, fd] : streams.others) {
    check(::dup2(Fd(place++).get(), number), "move a descriptor");
  }
}

void take_terminal(const std::string& user) {
  if (::ioctl(STDIN_FILENO, TIOCSCTTY, 0) < 0) throw terminal_failure(system_error("take the terminal"));
  const Account account = find_account(open_at(AT_FDCWD, "/", O_PATH).get(), user);
  check(::fchown(STDIN_FILENO, account.uid, -1), "hand the terminal over");
}

void reset_signals() {
  sigset_t none;
  ::sigemptyset(&none);
  ::sigprocmask(SIG_SETMASK, &none, nullptr);
  ::signal(SIGPIPE, SIG_DFL);
}

void offer_script(const std::string& script) {
  const Fd file(check(::memfd_create("script", MFD_CLOEXEC), "make a file for the command"));
  write_all(file.get(), script);
  check(::dup2(file.get(), wire::kScriptFd), "pass the command");
}

// As execvp does, report a program that is there but can't run in preference to one that is missing.
[[noreturn]] void execute(wire::Run& run) {
  const std::string name = run.argv.at(0);
  const auto env = pointers_to(run.env);
  int reason = ENOENT;
  std::string lacking_interpreter;
  for (const std::string& program : run.programs) {
    if (name.empty()) run.argv[0] = program.substr(program.rfind('/') + 1);
    ::execve(program.c_str(), pointers_to(run.argv).data(), env.data());
    if (errno != ENOENT && errno != ENOTDIR) {
      reason = errno;
    } else if (exists_at(AT_FDCWD, program)) {
      lacking_interpreter = program;
    }
  }
  if (!lacking_interpreter.empty()) {
    throw Error(Code::command_not_executable,
                "run " + quote(lacking_interpreter) + ": its interpreter or loader is missing", ENOENT);
  }
  const Error error = file_error("run " + quote(name.empty() ? run.programs.at(0) : name), reason);
  if (reason == E2BIG) throw Error(Code::limit_exceeded, error.what(), reason);
  throw Error(reason == ENOENT ? Code::command_not_found : Code::command_not_executable, error.what(),
              reason);
}

// A lack of memory in the child is the sandbox's own doing, not the platform's.
Error failure_within_limits() {
  Error error = current_error();
  if (error.os_error() != ENOMEM) return error;
  return Error(Code::sandbox_interfered, error.what(), ENOMEM).within("the sandbox's memory is full");
}

[[noreturn]] void become_command(wire::Run run) {
  // A guest has one for all its commands, in which Docker can make its groups. A sandbox with nested
  // namespaces may make none: see spawner/container_init.cc.
  if (!has_own_kernel() && ::unshare(CLONE_NEWCGROUP) < 0 && errno != ENOSPC)
    throw system_error("make a cgroup namespace");
  drop_agent_privileges();
  // When the host itself runs out of memory, commands go before the node and the agents.
  write_control_at(AT_FDCWD, "/proc/self/oom_score_adj", "1000");
  check(::setsid(), "start a session");
  if (run.rows > 0) take_terminal(run.user);
  reset_signals();
  if (::chdir(run.cwd.c_str()) < 0) {
    const Error error = file_error("enter " + quote(run.cwd));
    throw Error(Code::bad_workdir, error.what(), error.os_error());
  }
  const Account account = become(run.user);
  if (std::ranges::none_of(run.env, [](const std::string& pair) { return pair.starts_with("HOME="); })) {
    run.env.push_back("HOME=" + account.home.substr(0, 4095));
  }
  if (!run.script.empty()) offer_script(run.script);
  execute(run);
}

}  // namespace

Launched launch(const wire::Run& run, const Wiring::Theirs& streams, const CommandGroups& groups,
                const std::string& group, int network) {
  Pipe failure = make_pipe();
  set_nonblocking(failure.read.get(), true);

  const auto forked = groups.fork_into(group);
  if (forked.pid == 0) {
    int report = failure.write.get();
    try {
      if (!forked.joined) groups.join(group);
      check(::setns(network, CLONE_NEWNET), "join the sandbox's network");
      take_streams(streams, report);
      become_command(run);
    } catch (const std::exception&) {
      const std::string reason = wire::encode_failure(failure_within_limits());
      ::_exit(::write(report, reason.data(), reason.size()) < 0 ? 126 : 127);
    }
  }
  return {forked.pid, std::move(failure.read)};
}

}  // namespace dsec::agent
