#include "http/connection.h"

#include <fmt/format.h>

#include <array>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/buffer_body.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/status.hpp>
#include <boost/url/parse.hpp>
#include <optional>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"

namespace dsec::http {
namespace {

namespace beast = boost::beast;
using async::Task;
using beast::http::field;
using namespace std::chrono_literals;

constexpr size_t kMaxHeaderBytes = 64 * kKiB;
constexpr size_t kHeaderReadBytes = 2 * kKiB;
constexpr size_t kMaxBodyReadBytes = 256 * kKiB;
constexpr auto kHeaderPatience = 30s;
constexpr auto kStallPatience = 300s;
constexpr auto kDiscardPatience = 30s;

Error bad_http(const beast::error_code& error) {
  if (error == beast::http::error::header_limit) {
    return {Code::limit_exceeded, "a request's header holds at most 64 KiB"};
  }
  return {Code::invalid_argument, "the request is not valid HTTP: " + error.message()};
}

class Http1Exchange : public Exchange {
 public:
  Http1Exchange(async::Stream& stream, beast::flat_buffer& received, async::Cancellation& hangup)
      : stream_(stream), received_(received), hangup_(hangup) {
    parser_.header_limit(kMaxHeaderBytes);
    parser_.body_limit(UINT64_MAX);
  }

  // False when the client left between requests.
  Task<bool> read_header() {
    if (received_.size() == 0) co_await receive(kHeaderReadBytes, async::kForever);
    if (received_.size() == 0) co_return false;
    const auto deadline = async::Clock::now() + kHeaderPatience;
    try {
      for (parse(); !parser_.is_header_done(); parse()) {
        const bool has_more = co_await receive(kHeaderReadBytes, deadline - async::Clock::now());
        if (!has_more) co_return false;
      }
      describe_request();
    } catch (const Error& error) {
      invalid_ = error;
    }
    co_return true;
  }

  // Closing with unread bytes would reset the connection, and the client could lose the response.
  // True if another request may follow.
  Task<bool> discard_rest() {
    if (!response_is_whole_ || awaits_continue_) co_return false;
    stream_.suspend_reading(false);
    const auto deadline = async::Clock::now() + kDiscardPatience;
    std::string scratch;
    while (!parser_.is_done() && !invalid_ && async::Clock::now() < deadline) {
      scratch.resize(kMaxBodyReadBytes);
      patience_ = deadline - async::Clock::now();
      co_await read(scratch);
    }
    co_return parser_.is_done() && keeps_alive();
  }

  const Request& request() const override {
    if (invalid_) throw Error(*invalid_);
    return request_;
  }
  bool has_unread_body() const override { return !parser_.is_done(); }
  async::Cancellation& hangup() override { return hangup_; }
  void allow_stalls() override { patience_ = async::kForever; }
  void abandon() override { stream_.suspend_reading(true); }
  bool has_begun_response() const override { return has_begun_; }

  Task<size_t> read(std::span<char> buffer) override {
    if (std::exchange(awaits_continue_, false)) co_await send("HTTP/1.1 100 Continue\r\n\r\n", {}, {});
    auto& room = parser_.get().body();
    room.data = buffer.data();
    room.size = buffer.size();
    for (parse(); room.size == buffer.size() && !parser_.is_done(); parse()) {
      const size_t wanted =
          std::min(parser_.content_length_remaining().value_or(UINT64_MAX), kMaxBodyReadBytes);
      const bool has_more = co_await receive(wanted, patience_);
      if (!has_more) throw async::client_hung_up();
    }
    co_return buffer.size() - room.size;
  }

  Task<> respond(int status, std::string_view content_type, std::string_view body) override {
    const std::string header = begin_response(status, content_type, body.size());
    co_await send(header, request_.method == "HEAD" ? std::string_view() : body, {});
    response_is_whole_ = true;
  }

  Task<> send_piece(std::string_view content_type, std::string_view head, std::string_view bytes,
                    bool is_last) override {
    std::string before = has_begun_ ? "" : begin_response(200, content_type, std::nullopt);
    std::string after;
    if (const size_t size = head.size() + bytes.size(); size > 0) {
      before += fmt::format("{:x}\r\n", size).append(head);
      after = "\r\n";
    }
    if (is_last) after += "0\r\n\r\n";
    co_await send(before, bytes, after);
    response_is_whole_ = is_last;
  }

 private:
  bool keeps_alive() const { return !invalid_ && !awaits_continue_ && parser_.keep_alive(); }

  Task<bool> receive(size_t most, async::Duration patience) {
    const auto room = received_.prepare(most);
    const std::span<char> space(static_cast<char*>(room.data()), room.size());
    const size_t count = co_await stream_.read_some(space, patience);
    received_.commit(count);
    co_return count > 0;
  }

  // Takes what has been received, up to the end of the header, of the body or of the room for it.
  void parse() {
    const bool had_header = parser_.is_header_done();
    while (received_.size() > 0 && !parser_.is_done() && parser_.is_header_done() == had_header) {
      beast::error_code error;
      received_.consume(parser_.put(received_.data(), error));
      if (error == beast::http::error::need_buffer) return;
      // A chunk's header is the one thing that the parser would let grow without end.
      if (error == beast::http::error::need_more && received_.size() <= kMaxHeaderBytes) return;
      if (error) throw Error(invalid_.emplace(bad_http(error)));
    }
  }

  void describe_request() {
    const auto& header = parser_.get();
    request_.method = header.method_string();
    request_.accept = header[field::accept];
    request_.authorization = header[field::authorization];
    awaits_continue_ = beast::iequals(header[field::expect], "100-continue") && !parser_.is_done();
    if (header.version() != 11) throw Error(Code::unsupported, "the node speaks HTTP/1.1 alone");
    const auto url = boost::urls::parse_origin_form(header.target());
    if (!url) throw Error(Code::invalid_argument, "not a valid URL: " + quote(header.target()));
    for (std::string segment : url->segments()) request_.path.push_back(std::move(segment));
    for (const auto& parameter : url->params()) {
      if (!parameter.key.empty()) request_.query.emplace_back(parameter.key, parameter.value);
    }
  }

  std::string begin_response(int status, std::string_view content_type, std::optional<size_t> length) {
    has_begun_ = true;
    const std::string_view reason = beast::http::obsolete_reason(beast::http::int_to_status(status));
    std::string header = fmt::format("HTTP/1.1 {} {}\r\n", status, reason);
    if (!keeps_alive()) header += "Connection: close\r\n";
    if (status != 204) {
      header += fmt::format("Content-Type: {}\r\n", content_type);
      header += length ? fmt::format("Content-Length: {}\r\n", *length) : "Transfer-Encoding: chunked\r\n";
    }
    return header + "\r\n";
  }

  Task<> send(std::string_view before, std::string_view bytes, std::string_view after) {
    std::array<std::string_view, 3> parts{before, bytes, after};
    const bool sent = co_await stream_.write(parts, patience_);
    if (!sent) throw async::client_hung_up();
  }

  async::Stream& stream_;
  beast::flat_buffer& received_;
  async::Cancellation& hangup_;
  beast::http::request_parser<beast::http::buffer_body> parser_;
  Request request_;
  std::optional<Error> invalid_;
  async::Duration patience_ = kStallPatience;
  bool awaits_continue_ = false;
  bool has_begun_ = false;
  bool response_is_whole_ = false;
};

}  // namespace

Task<> serve_connection(async::Stream& stream, async::Cancellation& hangup, const Handler& handler) {
  beast::flat_buffer received;
  try {
    for (bool goes_on = true; goes_on; received.shrink_to_fit()) {
      Http1Exchange exchange(stream, received, hangup);
      const bool has_request = co_await exchange.read_header();
      if (!has_request) break;
      co_await handler(exchange);
      goes_on = co_await exchange.discard_rest();
    }
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the client has gone or stalled.
  }
}

}  // namespace dsec::http
