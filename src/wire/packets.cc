#include "wire/packets.h"

#include <sys/socket.h>

#include "wire/messages.h"

namespace dsec::wire {

Packet receive_frame(int socket, Type type) {
  // A peer that ends with our packet unread leaves an error, which would come before its own packet.
  int pending = 0;
  socklen_t size = sizeof pending;
  ::getsockopt(socket, SOL_SOCKET, SO_ERROR, &pending, &size);
  Packet packet = receive_packet(socket);
  HeaderBytes header{};
  if (packet.bytes.copy(header.data(), header.size()) < header.size()) {
    throw Error(Code::internal, "a process of dsec's own in the sandbox died");
  }
  const Type found = decode_header(header, packet.bytes.size()).type;
  packet.bytes.erase(0, header.size());
  if (found != type) throw decode_failure(packet.bytes);
  return packet;
}

}  // namespace dsec::wire
