#include "node/descriptor_call.h"

#include <sys/socket.h>

#include "base/process.h"
#include "base/sockets.h"

namespace dsec::node {

async::Task<DescriptorCall::Reply> DescriptorCall::ask(wire::Type type, std::string payload) {
  Packet packet;
  try {
    wire::send(agent_.get(), type, payload);
    call_.on_cancel([this] { ::shutdown(agent_.get(), SHUT_RDWR); });
    while (!wait_readable(agent_.get(), {})) co_await watch_.wait(async::Ready::to_read);
    call_.on_cancel(nullptr);
    packet = receive_packet(agent_.get());
  } catch (const Error& error) {
    call_.on_cancel(nullptr);
    if (error.os_error() != EPIPE && error.os_error() != ECONNRESET) throw;
  }
  wire::HeaderBytes header{};
  if (packet.bytes.copy(header.data(), header.size()) < header.size()) co_await call_.fail_for_silence();
  Reply reply;
  if (wire::decode_header(header, packet.bytes.size()).type == wire::Type::failure) {
    call_.throw_if_ended();
    reply.failure = wire::decode_failure(std::string_view(packet.bytes).substr(header.size()));
  } else if (packet.fds.size() == 1) {
    reply.descriptor = std::move(packet.fds[0]);
  }
  co_return reply;
}

}  // namespace dsec::node
