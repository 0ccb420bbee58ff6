// Plain HTTP out of a sandbox. However odd that is, the server must get plain requests to the judged hosts.

#include "net/gateway/http_guard.h"

#include <sys/socket.h>

#include <boost/algorithm/string/predicate.hpp>
#include <map>

#include "async/loop.h"
#include "base/sockets.h"
#include "base/text.h"
#include "net/target.h"
#include "target.h"

namespace dsec::fuzz {
namespace {

using async::Task;

// The strictest of servers, which shares no code with the guard.
class Server {
 public:
  explicit Server(std::string_view bytes) : left_(bytes) {}

  // Only the last request's body may be cut short.
  std::vector<std::string> hosts() {
    std::vector<std::string> all;
    while (!left_.empty()) {
      std::map<std::string, std::vector<std::string_view>> fields = take_header();
      const auto& hosts = fields["host"];
      const auto& lengths = fields["content-length"];
      const auto& codings = fields["transfer-encoding"];
      REQUIRE(hosts.size() <= 1 && lengths.size() + codings.size() <= 1);
      all.push_back(hosts.empty() ? "" : net::normal_name(hosts[0].substr(0, hosts[0].find(':'))));
      if (!lengths.empty()) skip(number_in(lengths[0], 10));
      if (!codings.empty()) skip_chunks(codings[0]);
    }
    return all;
  }

 private:
  static uint64_t number_in(std::string_view text, int base) {
    const auto number = parse_number<uint64_t>(text, base);
    REQUIRE(number.has_value());
    return *number;
  }

  void skip(uint64_t bytes) { left_.remove_prefix(std::min(bytes, left_.size())); }

  std::string_view next_line() {
    std::string_view line = take_line(left_);
    REQUIRE(line.ends_with('\r'));
    line.remove_suffix(1);
    REQUIRE(!has_any(line, "\r") && !has_nul(line));
    return line;
  }

  std::map<std::string, std::vector<std::string_view>> take_header() {
    const std::vector<std::string_view> words = split(next_line(), ' ');
    REQUIRE(words.size() == 3 && words[0] != "CONNECT" && (words[1].starts_with('/') || words[1] == "*"));
    std::map<std::string, std::vector<std::string_view>> fields;
    for (std::string_view line; !(line = next_line()).empty();) {
      const std::string name(line.substr(0, line.find(':')));
      REQUIRE(!name.empty() && name != line && !has_any(name, " \t"));
      fields[net::normal_name(name + ".")].push_back(trim(line.substr(name.size() + 1)));
    }
    // Servers of HTTP/1.0 know no chunks, and would take them for the next request.
    REQUIRE(words[2] == "HTTP/1.1" || !fields.contains("transfer-encoding"));
    return fields;
  }

  void skip_chunks(std::string_view coding) {
    REQUIRE(boost::iequals(coding, "chunked"));
    for (uint64_t size = 1; size > 0 && !left_.empty();) {
      skip(size = number_in(next_line(), 16));
      REQUIRE(next_line().empty());
    }
  }

  std::string_view left_;
};

Task<bool> never_switches() { co_return false; }

Task<> run_guard(const net::HttpGuard& guard, bool& has_passed_all) {
  boost::beast::flat_buffer received;
  try {
    has_passed_all = co_await guard.run(received);
  } catch (const Error& error) {
    REQUIRE(error.code() == Code::invalid_argument);
  }
}

}  // namespace

bool examine(std::string_view input) {
  static async::Loop loop;
  auto [sandbox, from_sandbox] = make_stream_pair();
  auto [server, to_server] = make_stream_pair();
  write_all(sandbox.get(), input);
  ::shutdown(sandbox.get(), SHUT_WR);
  set_nonblocking(from_sandbox.get(), true);
  set_nonblocking(to_server.get(), true);

  async::Stream client(loop, std::move(from_sandbox));
  async::Stream upstream(loop, std::move(to_server));
  async::Turnstile turns(1);
  std::vector<std::string> judged;
  std::string passed;
  const auto accept_name = [&, socket = server.get()](const std::string& name) {
    passed += waiting_in(socket);  // Or many small writes would fill it.
    return !judged.emplace_back(name).empty();
  };
  bool has_passed_all = false;
  const net::HttpGuard guard{client, upstream, turns, accept_name, never_switches};
  loop.run(run_guard(guard, has_passed_all));
  passed += waiting_in(server.get());
  std::erase(judged, "");
  REQUIRE(Server(passed).hosts() == judged);
  return has_passed_all;
}

std::vector<std::string> seeds() {
  return {
      "GET / HTTP/1.1\r\nHost: A.test:80\r\nUpgrade: websocket\r\n\r\nOPTIONS * HTTP/1.0\r\nHost: b\r\n\r\n",
      "PUT /a HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\nContent-Type: a,\r\n b\r\n\r\nhi",
      "POST /a HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n2;a=b\r\nhi\r\n0\r\nA: b\r\n\r\n"};
}

}  // namespace dsec::fuzz
