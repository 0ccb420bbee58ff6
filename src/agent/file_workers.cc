#include "agent/file_workers.h"

#include <unistd.h>

#include <array>
#include <csignal>

#include "agent/file_calls.h"
#include "agent/privileges.h"
#include "base/on_failure.h"
#include "base/process.h"

namespace dsec::agent {
namespace {

// What is written counts against the memory limit, as /dev/shm needs. Reads stay outside the limits,
// so that a sandbox that has used them up can still be examined.
bool runs_within_limits(wire::Type type) {
  return type == wire::Type::write_file || type == wire::Type::write_tree;
}

}  // namespace

void FileWorkers::start(int socket, const wire::Frame& request) {
  const std::string group = runs_within_limits(request.type) ? groups_.acquire() : "";
  const OnFailure undo([&] {
    if (!group.empty()) groups_.discard(group);
  });
  const auto forked = group.empty() ? CommandGroups::Forked{check(fork_with(0), "start a process"), true}
                                    : groups_.fork_into(group);
  if (forked.pid > 0) {
    workers_.emplace(forked.pid, group);
    return;
  }

  try {
    if (!forked.joined) groups_.join(group);
    keep_only(std::array{socket}, STDERR_FILENO + 1);
    socket = STDERR_FILENO + 1;
    set_nonblocking(socket, false);
    drop_agent_privileges();
    serve_file_call(socket, request.type, wire::decode<wire::FileRequest>(request.payload));
  } catch (const std::exception&) {
    const std::string reason =
        group.empty() ? wire::encode_failure(current_error()) : encode_failure_within_limits();
    const std::string reply = wire::frame_bytes(wire::Type::failure, reason);
    ::_exit(::write(socket, reply.data(), reply.size()) < 0 ? 1 : 0);
  }
  ::_exit(0);
}

// A stopped worker would hold its caller for ever.
void FileWorkers::stopped(pid_t pid) const {
  if (workers_.contains(pid)) ::kill(pid, SIGKILL);
}

void FileWorkers::reaped(pid_t pid) {
  const auto worker = workers_.extract(pid);
  if (worker && !worker.mapped().empty()) groups_.release(worker.mapped());
}

}  // namespace dsec::agent
