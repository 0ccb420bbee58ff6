#include "http/tcp_peer.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>

#include "base/error.h"

namespace dsec::http {

void tune_tcp(int socket, async::Duration peer_timeout) {
  const auto set = [socket](int level, int option, int value) {
    check(::setsockopt(socket, level, option, &value, sizeof value), "set an option of TCP");
  };
  const auto seconds = static_cast<int>(std::chrono::ceil<std::chrono::seconds>(peer_timeout).count());
  set(IPPROTO_TCP, TCP_NODELAY, 1);
  set(SOL_SOCKET, SO_KEEPALIVE, 1);
  set(IPPROTO_TCP, TCP_KEEPIDLE, std::max(seconds / 2, 1));
  set(IPPROTO_TCP, TCP_KEEPINTVL, std::max(seconds / 6, 1));
  set(IPPROTO_TCP, TCP_KEEPCNT, 3);
}

// Keep-alive probes stop while data is waiting, and the kernel alone would then try for 15 minutes.
bool has_vanished(int socket, async::Duration peer_timeout) {
  tcp_info info{};
  socklen_t size = sizeof info;
  if (::getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &size) < 0) return false;
  return std::chrono::milliseconds(info.tcpi_last_ack_recv) >= peer_timeout &&
         std::max(info.tcpi_retransmits, info.tcpi_probes) >= 3;
}

}  // namespace dsec::http
