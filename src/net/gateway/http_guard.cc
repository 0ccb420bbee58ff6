#include "net/gateway/http_guard.h"

#include <fmt/format.h>

#include <boost/beast/http/write.hpp>
#include <sstream>

#include "async/pump.h"
#include "base/error.h"
#include "http/message_reader.h"
#include "net/target.h"

namespace dsec::net {
namespace {

namespace beast = boost::beast;
using async::Task;
using beast::http::field;
using beast::http::verb;
using Reader = http::MessageReader<true>;

constexpr std::chrono::seconds kProxyPatience(60);

Task<bool> write(async::Stream& stream, std::string_view first, std::string_view second = {},
                 std::string_view third = {}) {
  std::array parts{first, second, third};
  co_return co_await stream.write(parts);
}

// Servers differ over any other way to say where a body ends, and one could take a part of it for a request.
bool has_clear_end(const Reader::Parser::value_type& request) {
  if (request.count(field::transfer_encoding) + request.count(field::content_length) > 1) return false;
  if (request.count(field::transfer_encoding) == 1)
    return request.version() == 11 && beast::iequals(request[field::transfer_encoding], "chunked");
  return std::string_view(request[field::content_length]).find_first_not_of("0123456789") ==
         std::string_view::npos;
}

// An absolute target would overrule Host, and any other could change the host that is put before it.
bool is_plain(const Reader::Parser& parser) {
  const auto& request = parser.get();
  return request.count(field::host) <= 1 && request.method() != verb::connect &&
         (request.target().starts_with('/') || request.target() == "*") && has_clear_end(request);
}

std::string host_of(const Reader::Parser::value_type& request) {
  const std::string_view host = request[field::host];
  const size_t colon = std::min(host.find(':'), host.size());
  return host.find_first_not_of(":0123456789", colon) == std::string_view::npos
             ? normal_name(host.substr(0, colon))
             : "";
}

Task<bool> pass_body(const HttpGuard& guard, beast::flat_buffer& received, uint64_t size) {
  const size_t at_hand = std::min<uint64_t>(received.size(), size);
  async::Pump pump(guard.client, guard.server, &guard.turns, size - at_hand);
  const bool is_taken = co_await pump.run({static_cast<const char*>(received.data().data()), at_hand});
  received.consume(at_hand);
  co_return is_taken ? pump.has_taken_all() : false;
}

// Without extensions or trailers.
Task<bool> pass_chunks(const HttpGuard& guard, Reader& reader, const beast::flat_buffer& received) {
  std::string room;
  while (!reader.parser().is_done()) {
    room.resize(std::max(room.size(), received.size()));
    beast::error_code error;
    const size_t count = reader.parse(room, error);
    if (error) throw Error(Code::invalid_argument, "a request's body is malformed: " + error.message());
    const std::string chunk_header = fmt::format("{:x}\r\n", count);
    bool goes_on = true;
    if (count > 0) {
      goes_on = co_await write(guard.server, chunk_header, {room.data(), count}, "\r\n");
    } else if (!reader.parser().is_done()) {
      goes_on = co_await reader.receive(async::kForever);
    }
    if (!goes_on) co_return false;
    co_await guard.turns.yield();
  }
  co_return co_await write(guard.server, "0\r\n\r\n");
}

}  // namespace

Task<bool> HttpGuard::run(beast::flat_buffer& received) const {
  for (bool is_first = true;; is_first = false) {
    Reader reader(client, received);
    beast::error_code error;
    for (reader.parse({}, error); !error && !reader.parser().is_header_done(); reader.parse({}, error)) {
      const bool has_more = co_await reader.receive(async::kForever);
      if (!has_more) co_return true;
    }
    auto& request = reader.parser().get();
    // A proxy would send its own password back.
    const bool is_echoed = !authorization.empty() && request.method() == verb::trace;
    if (error || is_echoed || !is_plain(reader.parser()))
      throw Error(Code::invalid_argument,
                  "the request is no plain HTTP; for other protocols, end the rule in /tcp");
    if (!accept_name(host_of(request))) co_return false;

    // Only the first answer can be told from a body without reading all. HTTP/2 could name other hosts.
    const bool may_switch = is_first && beast::iequals(request[field::upgrade], "websocket") &&
                            request.count(field::upgrade) == 1;
    if (!may_switch) request.erase(field::upgrade);
    if (!origin.empty())
      request.target(origin + std::string(request.target() == "*" ? "" : request.target()));
    if (!authorization.empty()) request.set(field::proxy_authorization, authorization);
    const std::string header = (std::ostringstream() << request.base()).str();
    bool goes_on = co_await write(server, header);
    const uint64_t size = reader.parser().content_length().value_or(0);
    if (goes_on && size > 0) goes_on = co_await pass_body(*this, received, size);
    if (goes_on && reader.parser().chunked()) goes_on = co_await pass_chunks(*this, reader, received);
    if (!goes_on) co_return !server.is_broken();
    co_await turns.yield();  // Thousands may have come in one read.
    if (!may_switch) continue;
    Task<bool> answer = has_switched();
    const bool is_raw = co_await std::move(answer);
    if (!is_raw) continue;
    async::Pump pump(client, server, &turns);
    co_return co_await pump.run({static_cast<const char*>(received.data().data()), received.size()});
  }
}

Task<> ask_for_tunnel(async::Stream& proxy, std::string authority, std::string authorization) {
  const std::string request =
      fmt::format("CONNECT {0} HTTP/1.1\r\nHost: {0}\r\n{1}\r\n", authority,
                  authorization.empty() ? "" : "Proxy-Authorization: " + authorization + "\r\n");
  co_await write(proxy, request);
  // By the byte, since the server's own may follow.
  std::string answer;
  while (!answer.ends_with("\r\n\r\n") && answer.size() < http::kMaxHeaderBytes) {
    char byte = 0;
    const size_t count = co_await proxy.read_some({&byte, 1}, kProxyPatience);
    if (count == 0) break;
    answer += byte;
  }
  beast::http::response_parser<beast::http::buffer_body> parser;
  parser.skip(true);
  parser.header_limit(http::kMaxHeaderBytes);
  beast::error_code error;
  parser.put(boost::asio::buffer(answer), error);
  if (!parser.is_header_done()) throw Error(Code::unavailable, "the node's proxy gave no answer in HTTP");
  if (const unsigned status = parser.get().result_int(); status / 100 != 2)
    throw Error(Code::unavailable, fmt::format("the node's proxy answered {}", status));
}

}  // namespace dsec::net
