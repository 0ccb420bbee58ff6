#include "agent/workers.h"

#include <sched.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "agent/file_calls.h"
#include "agent/port_call.h"
#include "agent/privileges.h"
#include "agent/watch_call.h"
#include "base/process.h"
#include "base/sockets.h"

namespace dsec::agent {
namespace {

constexpr int kWorkersSocket = STDERR_FILENO + 1;

Error no_such_watch(uint64_t number) {
  return {Code::not_found, "the sandbox has no watch " + std::to_string(number)};
}

}  // namespace

void Workers::start(int socket, const wire::Frame& request, int network) {
  if (request.type == wire::Type::watch_dir) return serve_watch_step(socket, request.payload);
  fork_worker(std::array{socket}, network, [&] {
    if (request.type == wire::Type::connect)
      return serve_connect(kWorkersSocket, wire::decode<wire::Connect>(request.payload));
    serve_file_call(kWorkersSocket, request.type, wire::decode<wire::FileRequest>(request.payload));
  });
}

pid_t Workers::fork_worker(std::span<const int> kept, int network, const std::function<void()>& work) {
  if (const pid_t pid = check(fork_with(0), "start a process"); pid > 0) {
    workers_.insert(pid);
    return pid;
  }
  int socket = kept[0];
  try {
    if (network >= 0) check(::setns(network, CLONE_NEWNET), "join the sandbox's network");
    keep_only(kept, kWorkersSocket);
    socket = kWorkersSocket;
    set_nonblocking(socket, false);
    drop_agent_privileges();
    work();
  } catch (const std::exception&) {
    const std::string reply = wire::frame_bytes(wire::Type::failure, wire::encode_failure(current_error()));
    ::_exit(::write(socket, reply.data(), reply.size()) < 0 ? 1 : 0);
  }
  ::_exit(0);
}

// A watch ends when its orders are closed, so one that is begun again replaces the last.
void Workers::serve_watch_step(int socket, const std::string& payload) {
  const auto request = wire::decode<wire::WatchRequest>(payload);
  if (request.step == wire::WatchRequest::Step::begin) {
    watches_.erase(request.number);
    if (watches_.size() == wire::kMaxWatches)
      throw Error(Code::limit_exceeded, "a sandbox has at most 64 watches");
    auto [ours, theirs] = make_packet_pair();
    set_nonblocking(ours.get(), true);
    const pid_t pid = fork_worker(std::array{socket, theirs.get()}, -1,
                                  [&] { serve_watch(kWorkersSocket, kWorkersSocket + 1, request); });
    watches_[request.number] = {pid, std::move(ours)};
    return;
  }
  const auto watch = watches_.find(request.number);
  if (watch == watches_.end()) throw no_such_watch(request.number);
  try {
    send_packet(watch->second.orders.get(), payload, std::array{socket});
  } catch (const Error& error) {
    if (error.os_error() == EPIPE || error.os_error() == ECONNRESET) throw no_such_watch(request.number);
    if (error.os_error() != EAGAIN) throw;
    throw Error(Code::limit_exceeded, "too many calls wait for the same watch");
  }
  if (request.step == wire::WatchRequest::Step::end) watches_.erase(watch);
}

void Workers::reaped(pid_t pid) {
  workers_.erase(pid);
  std::erase_if(watches_, [&](const auto& watch) { return watch.second.worker == pid; });
}

// A stopped worker would hold its caller for ever.
void Workers::stopped(pid_t pid) const {
  if (workers_.contains(pid)) ::kill(pid, SIGKILL);
}

}  // namespace dsec::agent
