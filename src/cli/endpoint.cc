#include "cli/endpoint.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <boost/algorithm/string/case_conv.hpp>
#include <boost/url/parse.hpp>
#include <cstring>
#include <memory>

#include "base/error.h"
#include "base/text.h"
#include "cli/tls.h"

namespace dsec::cli {
namespace {

template <typename Value>
void set_option(const Fd& socket, int level, int name, const Value& value) {
  check(::setsockopt(socket.get(), level, name, &value, sizeof value), "set a socket's option");
}

// On failure the result is empty and errno is set.
Fd try_connect(const sockaddr* address, socklen_t length, std::chrono::seconds patience) {
  Fd socket(::socket(address->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!socket) return {};
  // Linux bounds connect() by the send timeout.
  set_option(socket, SOL_SOCKET, SO_SNDTIMEO, timeval{.tv_sec = patience.count()});
  if (TEMP_FAILURE_RETRY(::connect(socket.get(), address, length)) < 0) {
    if (errno == EINPROGRESS || errno == EAGAIN) errno = ETIMEDOUT;
    return {};
  }
  set_option(socket, SOL_SOCKET, SO_SNDTIMEO, timeval{});
  return socket;
}

Error unreachable(const Endpoint& endpoint, std::string_view reason, bool denied = false) {
  const std::string advice =
      denied ? "Only root and the group 'dsec' may open its socket: use sudo, or join that group"
             : "Start one with `dsec serve`, or set DSEC_ENDPOINT to where yours listens";
  const std::string failure = "can't reach a node at " + endpoint.url + ": " + std::string(reason);
  return {Code::unavailable, endpoint.has_peers ? failure : failure + ". " + advice};
}

Fd connect_unix(const Endpoint& endpoint) {
  sockaddr_un address{.sun_family = AF_UNIX};
  endpoint.socket_path.copy(address.sun_path, sizeof address.sun_path - 1);
  Fd socket =
      try_connect(reinterpret_cast<const sockaddr*>(&address), sizeof address, endpoint.connect_patience);
  if (!socket) throw unreachable(endpoint, std::strerror(errno), errno == EACCES);
  return socket;
}

Fd connect_tcp(const Endpoint& endpoint) {
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int failure = ::getaddrinfo(endpoint.host.c_str(), endpoint.port.c_str(), &hints, &found)) {
    throw unreachable(endpoint, ::gai_strerror(failure));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, ::freeaddrinfo);
  for (const addrinfo* address = found; address != nullptr; address = address->ai_next) {
    if (Fd socket = try_connect(address->ai_addr, address->ai_addrlen, endpoint.connect_patience)) {
      set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
      // A command may be silent for hours, so only probes can tell that the node's host is gone.
      set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
      set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, 15);
      set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, 5);
      set_option(socket, IPPROTO_TCP, TCP_KEEPCNT, 3);
      return socket;
    }
  }
  throw unreachable(endpoint, std::strerror(errno));
}

}  // namespace

Endpoint parse_endpoint(std::string_view url) {
  const auto refusal = [url](Code code, std::string_view why) {
    return Error(code, "the endpoint " + quote(url) + " " + std::string(why) +
                           "; DSEC_ENDPOINT takes unix:///path or http(s)://host:port");
  };
  const size_t scheme_end = url.find("://");
  if (scheme_end == std::string_view::npos) throw refusal(Code::invalid_argument, "is no URL");
  const std::string scheme = boost::to_lower_copy(std::string(url.substr(0, scheme_end)));

  if (scheme == "unix") {
    const std::string_view path = url.substr(scheme_end + 3);
    if (!path.starts_with('/')) throw refusal(Code::invalid_argument, "has no absolute path");
    if (path.size() >= sizeof sockaddr_un::sun_path) {
      throw refusal(Code::invalid_argument, "has a path of over 107 bytes");
    }
    return {.url = std::string(url), .socket_path = std::string(path)};
  }
  const bool has_tls = scheme == "https";
  if (scheme != "http" && !has_tls) throw refusal(Code::unsupported, "has a scheme that is not supported");

  const auto parts = boost::urls::parse_uri(url);
  if (!parts || parts->encoded_host().empty() || parts->has_userinfo() || parts->has_query() ||
      parts->has_fragment() || parts->encoded_path().size() > 1 ||
      (parts->has_port() && !parse_number<uint16_t>(parts->port()))) {
    throw refusal(Code::invalid_argument, "is not a host and port alone");
  }
  return {.url = std::string(url),
          .host = parts->host_address(),
          .port = parts->has_port() ? std::string(parts->port())
                  : has_tls         ? "443"
                                    : "80",
          .authority = std::string(parts->encoded_host_and_port()),
          .has_tls = has_tls};
}

Fd connect_to(const Endpoint& endpoint, bool breaks_on_stall, const CutFlag& tls_cut) {
  if (endpoint.is_local()) return connect_unix(endpoint);
  Fd socket = connect_tcp(endpoint);
  if (breaks_on_stall) set_option(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, 30'000);
  return endpoint.has_tls ? start_tls(std::move(socket), endpoint, tls_cut) : std::move(socket);
}

}  // namespace dsec::cli
