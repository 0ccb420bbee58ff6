#include "net/gateway/http_guard.h"

#include <sys/socket.h>

#include "async/loop.h"
#include "base/sockets.h"
#include "support/errors.h"

namespace dsec::net {
namespace {

async::Task<> run_to_end(const HttpGuard& guard) {
  boost::beast::flat_buffer received;
  co_await guard.run(received);
}

// What the server gets.
std::string passed_of(const std::string& request) {
  auto [sandbox, from_sandbox] = make_stream_pair();
  auto [server, to_server] = make_stream_pair();
  write_all(sandbox.get(), request);
  ::shutdown(sandbox.get(), SHUT_WR);
  set_nonblocking(from_sandbox.get(), true);
  async::Loop loop;
  async::Stream client(loop, std::move(from_sandbox));
  async::Stream upstream(loop, std::move(to_server));
  async::Turnstile turns(1);
  const HttpGuard guard{client, upstream, turns, [](const std::string& /*name*/) { return true; }};
  loop.run(run_to_end(guard));
  std::string passed(request.size(), '\0');
  passed.resize(read_some(server.get(), passed));
  return passed;
}

std::string post(const std::string& fields, const std::string& version = "1.1") {
  return "POST / HTTP/" + version + "\r\nHost: a\r\n" + fields + "\r\n\r\n0\r\n\r\n";
}

TEST(HttpGuard, PassesABodyOnlyIfEveryServerWouldFindTheSameEnd) {
  for (const std::string& request : {post("Transfer-Encoding: Chunked"), post("Content-Length: 5")})
    EXPECT_EQ(passed_of(request), request);
  for (const std::string& request :
       {post("Transfer-Encoding: chunked\xff"), post("Transfer-Encoding: identity, chunked"),
        post("Transfer-Encoding: gzip\r\nTransfer-Encoding: chunked"),
        post("Transfer-Encoding: chunked", "1.0"), post("Content-Length: 5, 5"),
        post("Content-Length: 5\r\nContent-Length: 5")}) {
    EXPECT_TRUE(test::fails_with(Code::invalid_argument, "no plain HTTP", [&] { passed_of(request); }))
        << request;
  }
}

}  // namespace
}  // namespace dsec::net
