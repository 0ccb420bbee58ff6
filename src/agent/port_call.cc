#include "agent/port_call.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cstring>

#include "base/accounts.h"
#include "base/sockets.h"
#include "base/text.h"

namespace dsec::agent {
namespace {

constexpr timeval kPatience{.tv_sec = 30};  // With a server whose backlog is full.

// On failure the result is empty and errno is set.
template <typename Address>
Fd try_connect(int family, const Address& address) {
  Fd socket(::socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!socket && errno == EAFNOSUPPORT) return {};
  check(socket.get(), "make a socket");
  ::setsockopt(socket.get(), SOL_SOCKET, SO_SNDTIMEO, &kPatience, sizeof kPatience);
  if (::connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) < 0) return {};

  // With nobody listening, the kernel may pick that very port for this end, and connect it to itself.
  Address own{};
  socklen_t size = sizeof own;
  check(::getsockname(socket.get(), reinterpret_cast<sockaddr*>(&own), &size), "name a socket");
  if (std::memcmp(&own, &address, sizeof own) != 0) return socket;
  const linger at_once{.l_onoff = 1};  // Or the port would stay taken for a minute.
  ::setsockopt(socket.get(), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
  errno = ECONNREFUSED;
  return {};
}

// The kernel limits the descriptors in flight for each real user, and root is one user in all sandboxes.
// No neighbour can use up the share of one picked at random.
void hand_over(int socket, int connected) {
  check(::setresuid(parse_number<uint32_t>(random_hex(4), 16).value() % kSandboxIds, -1, -1), "set the user");
  send_packet(socket, wire::frame_bytes(wire::Type::done), std::array{connected});
}

}  // namespace

void serve_connect(int socket, const wire::Connect& request) {
  const uint16_t port = htons(request.port);
  Fd connected = try_connect(AF_INET, sockaddr_in{AF_INET, port, {htonl(INADDR_LOOPBACK)}});
  const int reason = errno == EINPROGRESS ? ETIMEDOUT : errno;
  // A server told to listen on "localhost" may take ::1 alone.
  if (!connected && reason == ECONNREFUSED) {
    connected = try_connect(AF_INET6, sockaddr_in6{AF_INET6, port, 0, in6addr_loopback});
  }
  if (connected) return hand_over(socket, connected.get());

  const Error error =
      system_error("connect to port " + std::to_string(request.port) + " of the sandbox", reason);
  if (reason == ENOMEM || reason == ENOBUFS) throw Error(error);
  throw Error(Code::port_closed, error.what(), reason);
}

}  // namespace dsec::agent
