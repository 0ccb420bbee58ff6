#include "net/gateway/own_server.h"

#include <sys/socket.h>

#include <array>

#include "http/connection.h"

namespace dsec::net {
namespace {

async::Task<> serve_sandbox(Shared& shared, std::shared_ptr<Link> link, Fd socket, Answer answer) {
  // It holds a descriptor, and so does its request upstream, even after the sandbox has hung up.
  ++link->open_flows;
  ++shared.open_flows;
  http::Connection connection(shared.loop, std::move(socket));
  connection.is_remote = true;  // A flow passes its client's going on as the end of what it sends.
  constexpr std::chrono::days patience(365);  // A sandbox may be paused in the middle of a request.
  http::Service service{[&](http::Exchange& exchange) { return answer(shared, *link, exchange); },
                        {patience, patience, patience}};
  co_await http::serve_connection(connection, service);
  --link->open_flows;
  --shared.open_flows;
}

}  // namespace

Fd connect_to_own_server(Shared& shared, std::shared_ptr<Link> link, Answer answer) {
  std::array<int, 2> ends{};
  check(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends.data()), "make a socket");
  Fd own(ends[0]);
  shared.loop.spawn(serve_sandbox(shared, std::move(link), Fd(ends[1]), answer));
  return own;
}

}  // namespace dsec::net
