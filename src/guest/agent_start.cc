#include "guest/agent_start.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>

#include "base/files.h"
#include "base/process.h"
#include "base/sockets.h"
#include "spawner/report.h"
#include "wire/agent_start.h"
#include "wire/packets.h"

namespace dsec::guest {

AgentFiles::AgentFiles(const std::string& socket, const std::string& program, const std::string& group,
                       Fd spool)
    : listener_(bind_unix(socket)),
      program_(open_at(AT_FDCWD, program, O_RDONLY)),
      group_(open_at(AT_FDCWD, group, O_PATH | O_DIRECTORY)),
      spool_(std::move(spool)),
      null_(open_at(AT_FDCWD, "/dev/null", O_RDWR)) {
  check(::listen(listener_.get(), SOMAXCONN), "listen for calls");
}

void AgentFiles::run(int status, std::vector<std::string> variables) const {
  variables.emplace_back(wire::kOwnKernelVariable);
  for (std::string& variable : variables) variable += "=1";
  const int null = null_.get();
  const std::array kept{null, null,         null,         listener_.get(), status,
                        null, spool_.get(), group_.get(), group_.get(),    program_.get()};
  keep_only(kept, 0);
  const int last = static_cast<int>(kept.size()) - 1;
  ::fcntl(last, F_SETFD, FD_CLOEXEC);
  const std::vector<std::string> argv{"dsec-agent"};
  ::execveat(last, "", pointers_to(argv).data(), pointers_to(variables).data(), AT_EMPTY_PATH);
  ::_exit(1);
}

pid_t fork_agent(uint64_t clone_flags, const std::function<void(int)>& become) {
  auto [status, theirs] = make_packet_pair();
  const pid_t pid = check(fork_with(clone_flags), "start the agent");
  if (pid == 0) {
    try {
      become(theirs.get());
    } catch (const std::exception&) {
      spawner::report_failure(theirs.get());
    }
    ::_exit(1);
  }
  theirs.reset();
  wire::receive_frame(status.get(), wire::Type::done);
  return pid;
}

void limit_processes(const std::string& group, const trunk::Start& start) {
  write_control_at(AT_FDCWD, group + "/pids.max", std::to_string(start.processes));
}

}  // namespace dsec::guest
