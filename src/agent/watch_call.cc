#include "agent/watch_call.h"

#include <poll.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <csignal>

#include "agent/dir_events.h"
#include "agent/privileges.h"
#include "base/sockets.h"
#include "wire/messages.h"

namespace dsec::agent {
namespace {

using std::chrono::milliseconds;
using std::chrono::steady_clock;

// Its caller may have gone, which is no reason for the watch to end.
void reply_and_close(Fd& call, std::string_view frames) {
  const Fd socket = std::move(call);
  try {
    if (!socket) return;
    set_nonblocking(socket.get(), false);
    write_all(socket.get(), frames);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
  }
}

std::string take_frames(DirEvents& events, const std::string& path) try {
  std::string frames;
  for (const wire::DirEvent& event : events.take())
    frames += wire::frame_bytes(wire::Type::data, wire::encode(event));
  return frames + wire::frame_bytes(wire::Type::done, path);
} catch (const Error& error) {
  return wire::frame_bytes(wire::Type::failure, wire::encode_failure(error));
}

void obey_orders(int orders, DirEvents& events, const std::string& path) {
  Fd taker;  // A call that waits for events. The next one relieves it.
  steady_clock::time_point patient_until;
  for (;;) {
    const auto left = std::chrono::ceil<milliseconds>(patient_until - steady_clock::now());
    if (taker && (events.has_news() || left.count() <= 0)) reply_and_close(taker, take_frames(events, path));
    std::array polls{pollfd{orders, POLLIN, 0}, pollfd{events.fd(), POLLIN, 0},
                     pollfd{taker.get(), POLLRDHUP, 0}};
    ::poll(polls.data(), polls.size(), taker ? static_cast<int>(left.count()) : -1);
    if (polls[2].revents != 0) taker.reset();
    if (polls[1].revents != 0) events.gather();
    if (polls[0].revents == 0) continue;

    Packet packet = receive_packet(orders);
    reply_and_close(taker, wire::frame_bytes(wire::Type::done, path));
    if (packet.fds.empty()) return;
    const auto request = wire::decode<wire::WatchRequest>(packet.bytes);
    taker = std::move(packet.fds[0]);
    if (request.step == wire::WatchRequest::Step::end)
      return reply_and_close(taker, wire::frame_bytes(wire::Type::done));
    patient_until = steady_clock::now() + milliseconds(request.patience_ms);
  }
}

}  // namespace

void serve_watch(int socket, int orders, const wire::WatchRequest& request) {
  become(request.user);
  ::signal(SIGPIPE, SIG_IGN);
  DirEvents events(request.path, request.is_recursive);
  Fd call(socket);
  reply_and_close(call, wire::frame_bytes(wire::Type::done));
  try {
    obey_orders(orders, events, request.path);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the next call finds no such watch.
  }
}

}  // namespace dsec::agent
