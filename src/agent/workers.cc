#include "agent/workers.h"

#include <sched.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "agent/file_calls.h"
#include "agent/port_call.h"
#include "agent/privileges.h"
#include "base/process.h"

namespace dsec::agent {

void Workers::start(int socket, const wire::Frame& request, int network) {
  if (const pid_t pid = check(fork_with(0), "start a process"); pid > 0) {
    workers_.insert(pid);
    return;
  }
  try {
    if (network >= 0) check(::setns(network, CLONE_NEWNET), "join the sandbox's network");
    keep_only(std::array{socket}, STDERR_FILENO + 1);
    socket = STDERR_FILENO + 1;
    set_nonblocking(socket, false);
    drop_agent_privileges();
    if (request.type == wire::Type::connect) {
      serve_connect(socket, wire::decode<wire::Connect>(request.payload));
    } else {
      serve_file_call(socket, request.type, wire::decode<wire::FileRequest>(request.payload));
    }
  } catch (const std::exception&) {
    const std::string reply = wire::frame_bytes(wire::Type::failure, wire::encode_failure(current_error()));
    ::_exit(::write(socket, reply.data(), reply.size()) < 0 ? 1 : 0);
  }
  ::_exit(0);
}

// A stopped worker would hold its caller for ever.
void Workers::stopped(pid_t pid) const {
  if (workers_.contains(pid)) ::kill(pid, SIGKILL);
}

}  // namespace dsec::agent
