#include "node/ports.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "node/descriptor_call.h"

namespace dsec::node {
namespace {

using async::Task;

bool is_tcp(int socket) {
  int protocol = 0;
  socklen_t size = sizeof protocol;
  return ::getsockopt(socket, SOL_SOCKET, SO_PROTOCOL, &protocol, &size) == 0 && protocol == IPPROTO_TCP;
}

}  // namespace

Task<Fd> connect_port(Call& call, uint16_t port) {
  const Attempt attempt{.type = wire::Type::connect, .level = 1};
  co_await call.prepare(attempt);
  DescriptorCall agent(call);
  auto asking = agent.ask(wire::Type::connect, wire::encode(wire::Connect{port}));
  DescriptorCall::Reply reply = co_await std::move(asking);
  if (reply.failure) {
    const Error& error = *reply.failure;
    // With no command yet, no server can have been meant to be there.
    if (error.code() == Code::port_closed && call.sandbox().commands == 0)
      throw error.blamed_on(Fault::request);
    call.check_layers(error);
    throw Error(error);
  }
  if (!is_tcp(reply.descriptor.get())) throw Error(Code::internal, "the agent sent no TCP socket");
  set_nonblocking(reply.descriptor.get(), true);
  const int on = 1;
  ::setsockopt(reply.descriptor.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  co_return std::move(reply.descriptor);
}

}  // namespace dsec::node
