#include "node/ports.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "async/watch.h"
#include "base/process.h"
#include "base/sockets.h"

namespace dsec::node {
namespace {

using async::Task;

bool is_tcp(int socket) {
  int protocol = 0;
  socklen_t size = sizeof protocol;
  return ::getsockopt(socket, SOL_SOCKET, SO_PROTOCOL, &protocol, &size) == 0 && protocol == IPPROTO_TCP;
}

// Not through an AgentCall, whose reads would drop the descriptor. Empty if the agent hung up.
Task<Packet> ask(Call& call, uint16_t port) {
  const Fd agent = call.sandbox().instance()->connect();
  async::Watch watch(call.services().loop, agent.get());
  try {
    wire::send(agent.get(), wire::Type::connect, wire::encode(wire::Connect{port}));
    call.on_cancel([&agent] { ::shutdown(agent.get(), SHUT_RDWR); });
    while (!wait_readable(agent.get(), {})) co_await watch.wait(async::Ready::to_read);
    call.on_cancel(nullptr);
    co_return receive_packet(agent.get());
  } catch (const Error& error) {
    call.on_cancel(nullptr);
    if (error.os_error() != EPIPE && error.os_error() != ECONNRESET) throw;
  }
  co_return Packet();
}

}  // namespace

Task<Fd> connect_port(Call& call, uint16_t port) {
  const Attempt attempt{.type = wire::Type::connect, .level = 1};
  co_await call.prepare(attempt);
  Packet reply = co_await ask(call, port);
  wire::HeaderBytes header{};
  if (reply.bytes.copy(header.data(), header.size()) < header.size()) co_await call.fail_for_silence();
  if (wire::decode_header(header, reply.bytes.size()).type == wire::Type::failure) {
    call.throw_if_ended();
    const Error error = wire::decode_failure(std::string_view(reply.bytes).substr(header.size()));
    // With no command yet, no server can have been meant to be there.
    if (error.code() == Code::port_closed && call.sandbox().commands == 0)
      throw error.blamed_on(Fault::request);
    call.check_layers(error);
    throw Error(error);
  }
  if (reply.fds.size() != 1 || !is_tcp(reply.fds[0].get()))
    throw Error(Code::internal, "the agent sent no TCP socket");
  set_nonblocking(reply.fds[0].get(), true);
  const int on = 1;
  ::setsockopt(reply.fds[0].get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  co_return std::move(reply.fds[0]);
}

}  // namespace dsec::node
