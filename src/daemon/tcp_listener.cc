#include "daemon/tcp_listener.h"

#include <sys/socket.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <set>

#include "base/error.h"

namespace dsec::daemon {
namespace {

using boost::asio::ip::tcp;

std::set<tcp::endpoint> resolve(const ListenUrl& url) {
  boost::asio::io_context context;
  boost::system::error_code error;
  const auto found = tcp::resolver(context).resolve(url.place, "0", tcp::resolver::passive, error);
  if (error) throw Error(Code::invalid_argument, "find the host of " + url.text() + ": " + error.message());
  return {found.begin(), found.end()};
}

// Empty on failure, with errno set. `address` gets the port that was bound.
Fd try_listen(tcp::endpoint& address) {
  Fd socket(::socket(address.protocol().family(), SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!socket) return {};
  const int on = 1;
  // The connections of a node that was killed linger on its port.
  ::setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  // So that [::] means the same on every host, and can stand beside 0.0.0.0.
  if (address.address().is_v6()) ::setsockopt(socket.get(), IPPROTO_IPV6, IPV6_V6ONLY, &on, sizeof on);
  constexpr int kBacklog = 65535;  // The kernel lowers this to net.core.somaxconn.
  socklen_t size = address.size();
  if (::bind(socket.get(), address.data(), size) < 0 || ::listen(socket.get(), kBacklog) < 0 ||
      ::getsockname(socket.get(), address.data(), &size) < 0) {
    return {};
  }
  return socket;
}

}  // namespace

TcpListener::TcpListener(const ListenUrl& wanted) : url(wanted) {
  for (tcp::endpoint address : resolve(url)) {
    address.port(url.port);
    if (Fd socket = try_listen(address)) {
      url.port = address.port();
      is_loopback &= address.address().is_loopback();
      sockets.push_back(std::move(socket));
    } else if (errno == EADDRINUSE) {
      throw Error(Code::invalid_argument, "another server is listening on " + url.text());
    } else if (errno != EADDRNOTAVAIL && errno != EAFNOSUPPORT) {  // `localhost` is ::1 without IPv6 too.
      throw system_error("listen on " + url.text());
    }
  }
  if (sockets.empty()) throw Error(Code::invalid_argument, url.text() + " is no address of this machine");
}

}  // namespace dsec::daemon
