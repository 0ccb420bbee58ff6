#include "http/connection.h"

#include <fmt/format.h>

#include <array>
#include <boost/beast/http/status.hpp>
#include <boost/url/parse.hpp>
#include <optional>

#include "base/error.h"
#include "base/text.h"
#include "http/message_reader.h"

namespace dsec::http {
namespace {

namespace beast = boost::beast;
using async::Clock;
using async::Task;
using beast::http::field;
using namespace std::chrono_literals;

constexpr size_t kSmallJsonBytes = 64 * kKiB;
constexpr auto kStallPatience = 300s;
constexpr auto kDiscardPatience = 30s;
constexpr auto kPartingPatience = 2s;

Error bad_http(const beast::error_code& error) {
  if (error == beast::http::error::header_limit) {
    return {Code::limit_exceeded, "a request's header holds at most 64 KiB"};
  }
  return {Code::invalid_argument, "the request is not valid HTTP: " + error.message()};
}

Error too_slow(std::string_view part, async::Duration limit) {
  return {Code::deadline_exceeded, fmt::format("the request's {} did not arrive within {:g} seconds", part,
                                               std::chrono::duration<double>(limit).count())};
}

Error too_much_json(size_t most) {
  return {Code::limit_exceeded, fmt::format("a request's JSON holds at most {} MiB", most / kMiB)};
}

// A header line with which the head just fills the usual buffer. So a reader that comes late gets no more.
std::string padding_after(size_t head_bytes) {
  constexpr size_t kUsualBufferBytes = 8 * kKiB;
  std::string line = "Padding: ";
  line.resize(kUsualBufferBytes - head_bytes - std::string_view("\r\n\r\n").size(), '.');
  return line + "\r\n";
}

// Others are replaced, since an id goes into logs and headers as it is.
bool is_usable_id(std::string_view id) {
  constexpr size_t kLongestId = 64;
  return !id.empty() && id.size() <= kLongestId && std::ranges::all_of(id, [](unsigned char each) {
    return std::isalnum(each) != 0 || each == '-' || each == '_' || each == '.';
  });
}

class Http1Exchange : public Exchange {
 public:
  Http1Exchange(Connection& connection, Service& service, beast::flat_buffer& received)
      : connection_(connection),
        service_(service),
        stream_(connection.stream),
        received_(received),
        reader_(stream_, received),
        parser_(reader_.parser()) {}
  ~Http1Exchange() override { stream_.on_hangup(nullptr); }

  // False when the client left between requests.
  Task<bool> read_header() {
    const async::Duration limit = service_.limits.header_timeout;
    auto deadline = connection_.began + limit;
    const async::Duration idle_time = is_stranger() ? deadline - Clock::now() : async::kForever;
    if (received_.size() == 0) co_await reader_.receive(idle_time);
    if (received_.size() == 0) co_return false;
    if (!is_stranger()) deadline = Clock::now() + limit;
    try {
      for (parse({}); !parser_.is_header_done(); parse({})) {
        const bool has_more = co_await reader_.receive(deadline - Clock::now());
        if (!has_more) co_return false;
      }
      describe_request();
    } catch (const Error& error) {
      invalid_ = error.code() == Code::deadline_exceeded ? too_slow("header", limit) : error;
    }
    // On TCP a client that has gone looks like one that has only finished sending, as a tunnel's may.
    stream_.on_hangup([this] { hangup().request(); }, connection_.is_remote && !request_.wants_tunnel);
    co_return true;
  }

  void refuse(Error error) { invalid_ = std::move(error); }

  // Closing with unread bytes would reset the connection, and the client could lose the response.
  // True if another request may follow.
  Task<bool> discard_rest() {
    if (!response_is_whole_) co_return false;
    stream_.suspend_reading(false);
    std::string scratch;
    auto deadline = Clock::now() + kDiscardPatience;
    while (!parser_.is_done() && !invalid_ && !awaits_continue_ && !hangup().is_requested() &&
           Clock::now() < deadline) {
      scratch.resize(kMaxBodyReadBytes);
      co_await read_before(scratch, deadline);
    }
    if (parser_.is_done() && keeps_alive()) co_return true;

    co_await stream_.finish_writing(kPartingPatience);
    deadline = Clock::now() + kPartingPatience;
    for (size_t count = parser_.is_done() ? 0 : 1; count > 0 && Clock::now() < deadline;) {
      scratch.resize(kMaxHeaderBytes);
      count = co_await stream_.read_some(scratch, deadline - Clock::now());
    }
    co_return false;
  }

  const Request& request() const override {
    if (invalid_) throw Error(*invalid_);
    return request_;
  }
  RequestHead head() const override {
    RequestHead head{request().method, parser_.get().target()};
    for (const auto& each : parser_.get()) head.headers.emplace_back(each.name_string(), each.value());
    return head;
  }
  void set_head(int status, Headers headers) override {
    status_ = status;
    headers_ = std::move(headers);
  }
  bool fence_switch() override {
    wants_fence_ = connection_.tls == nullptr;  // TLS gives a reader one record at a time.
    return !wants_fence_ || !connection_.is_remote;
  }
  void vouch_for_client() override {
    if (is_stranger()) std::exchange(connection_.on_vouched, nullptr)();
  }
  bool has_unread_body() const override { return !parser_.is_done(); }
  async::Cancellation& hangup() override { return connection_.hangup; }
  void allow_stalls() override { patience_ = async::kForever; }
  void abandon() override { stream_.suspend_reading(true); }
  void cut() override { stream_.shut_down(); }
  bool has_begun_response() const override { return has_begun_; }

  Task<size_t> read(std::span<char> buffer) override { return read_before(buffer, std::nullopt); }

  Task<std::string> read_json(std::string* read_beyond, size_t most_bytes) override {
    if (read_beyond == nullptr && parser_.content_length() > most_bytes) throw too_much_json(most_bytes);
    auto deadline = Clock::now() + service_.limits.json_timeout;
    async::Turnstile::Place place;
    for (std::string text;;) {
      const size_t size = text.size();
      if (size > most_bytes) throw too_much_json(most_bytes);
      if (parser_.is_done()) co_return text;
      if (size >= kSmallJsonBytes && !place) {
        const async::Duration time_left = deadline - Clock::now();
        place = co_await service_.large_json.enter();
        deadline = Clock::now() + time_left;
      }
      const size_t most = place ? most_bytes + 1 : kSmallJsonBytes;
      text.resize(std::min(size + std::clamp(size, kKiB, kMaxBodyReadBytes), most));
      try {
        const size_t count = co_await read_before(std::span(text).subspan(size), deadline);
        text.resize(size + count);
      } catch (const Error& error) {
        if (error.code() != Code::deadline_exceeded) throw;
        throw Error(invalid_.emplace(too_slow("JSON", service_.limits.json_timeout)));
      }
      if (const size_t end = text.find('\n', size); read_beyond != nullptr && end != std::string::npos) {
        *read_beyond = text.substr(end + 1);
        text.resize(end);
        co_return text;
      }
    }
  }

  Task<> respond(int status, std::string_view content_type, std::string_view body) override {
    const std::string header = begin_response(status, content_type, body.size());
    co_await send(header, request_.method == "HEAD" ? std::string_view() : body, {});
    response_is_whole_ = true;
  }

  Task<> send_piece(std::string_view content_type, std::string_view head, std::string_view bytes,
                    bool is_last) override {
    std::string before = has_begun_ ? "" : begin_response(status_, content_type, std::nullopt);
    std::string after;
    if (const size_t size = head.size() + bytes.size(); size > 0) {
      before += fmt::format("{:x}\r\n", size).append(head);
      after = "\r\n";
    }
    if (is_last) after += "0\r\n\r\n";
    co_await send(before, bytes, after);
    response_is_whole_ = is_last;
  }

  Task<async::Stream*> switch_protocol(std::string& read_beyond) override {
    has_begun_ = true;
    stream_.on_hangup(nullptr);
    read_beyond.assign(static_cast<const char*>(received_.data().data()), received_.size());
    std::string header = "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: tcp\r\n";
    for (const auto& [name, value] : headers_) header += fmt::format("{}: {}\r\n", name, value);
    const bool has_fence = wants_fence_ && !connection_.is_remote;
    if (wants_fence_ && connection_.is_remote) header += padding_after(header.size());
    header += has_fence ? "\r" : "\r\n";
    co_await send(header, {}, {});
    if (has_fence) co_await stream_.write_fence('\n');
    co_return &stream_;
  }

 private:
  bool is_stranger() const { return connection_.on_vouched != nullptr; }

  // What follows a refused upgrade may be the first bytes of the other protocol.
  bool keeps_alive() const {
    return !invalid_ && !awaits_continue_ && !is_stranger() && !request_.is_http_1_0 &&
           !request_.wants_tunnel && !connection_.hangup.is_requested() && parser_.keep_alive();
  }

  size_t parse(std::span<char> room) {
    beast::error_code error;
    const size_t count = reader_.parse(room, error);
    if (error) throw Error(invalid_.emplace(bad_http(error)));
    return count;
  }

  Task<size_t> read_before(std::span<char> buffer, std::optional<Clock::time_point> deadline) {
    if (std::exchange(awaits_continue_, false)) co_await send("HTTP/1.1 100 Continue\r\n\r\n", {}, {});
    for (;;) {
      if (const size_t count = parse(buffer); count > 0 || parser_.is_done()) co_return count;
      const async::Duration patience = deadline ? *deadline - Clock::now() : patience_;
      const bool has_more = co_await reader_.receive(patience);
      if (!has_more) throw async::client_hung_up();
    }
  }

  void describe_request() {
    const auto& header = parser_.get();
    request_.method = header.method_string();
    request_.accept = header[field::accept];
    request_.authorization = header[field::authorization];
    request_.project = header["Dsec-Project"];
    request_.call = header["Dsec-Call"];
    request_.leases = header["Dsec-Lease"];
    request_.errand = header["Dsec-Errand"];
    const std::string_view id = header[kRequestIdHeader];
    request_.id = is_usable_id(id) ? std::string(id) : fmt::format("{:016x}", service_.ids());
    if (const auto size = parser_.content_length()) request_.body_size = *size;
    request_.wants_tunnel = beast::iequals(header[field::upgrade], "tcp");
    request_.is_http_1_0 = header.version() < 11;
    request_.is_remote = connection_.is_remote;
    awaits_continue_ = beast::iequals(header[field::expect], "100-continue") && !parser_.is_done();
    const auto url = boost::urls::parse_origin_form(header.target());
    if (!url) {
      throw Error(
          Code::invalid_argument,
          "not a valid URL" + (header.target().starts_with("/t/") ? "" : ": " + quote(header.target())));
    }
    for (std::string segment : url->segments()) request_.path.push_back(std::move(segment));
    if (auto& path = request_.path; path.size() >= 2 && path[0] == "t") {
      request_.authorization = "Bearer " + path[1];
      path.erase(path.begin(), path.begin() + 2);
    }
    for (const auto& parameter : url->params()) {
      if (!parameter.key.empty()) request_.query.emplace_back(parameter.key, parameter.value);
    }
  }

  std::string begin_response(int status, std::string_view content_type, std::optional<size_t> length) {
    has_begun_ = true;
    const std::string_view reason = beast::http::obsolete_reason(beast::http::int_to_status(status));
    std::string header = fmt::format("HTTP/1.1 {} {}\r\n", status, reason);
    if (!keeps_alive()) header += "Connection: close\r\n";
    // A relayed response keeps its own, as a model's server gave it.
    const auto is_id = [](const auto& each) { return beast::iequals(each.first, kRequestIdHeader); };
    if (!request_.id.empty() && std::ranges::none_of(headers_, is_id))
      header += fmt::format("{}: {}\r\n", kRequestIdHeader, request_.id);
    if (status == 401) header += "WWW-Authenticate: Bearer realm=\"dsec\"\r\n";
    for (const auto& [name, value] : headers_) header += fmt::format("{}: {}\r\n", name, value);
    if (status != 204) {
      header += fmt::format("Content-Type: {}\r\n", content_type);
      header += length ? fmt::format("Content-Length: {}\r\n", *length) : "Transfer-Encoding: chunked\r\n";
    }
    return header + "\r\n";
  }

  Task<> send(std::string_view before, std::string_view bytes, std::string_view after) {
    std::array<std::string_view, 3> parts{before, bytes, after};
    const bool sent = co_await stream_.write(parts, patience_);
    if (sent) co_return;
    hangup().request();
    throw async::client_hung_up();
  }

  Connection& connection_;
  Service& service_;
  async::Stream& stream_;
  beast::flat_buffer& received_;
  MessageReader<true> reader_;
  MessageReader<true>::Parser& parser_;
  Request request_;
  std::optional<Error> invalid_;
  int status_ = 200;
  Headers headers_;
  async::Duration patience_ = kStallPatience;
  bool awaits_continue_ = false;
  bool wants_fence_ = false;
  bool has_begun_ = false;
  bool response_is_whole_ = false;
};

}  // namespace

Task<> serve_connection(Connection& connection, Service& service) {
  beast::flat_buffer received;
  try {
    bool is_understood = true;
    if (connection.tls != nullptr) {
      is_understood = co_await connection.stream.accept_tls(*connection.tls,
                                                            connection.began + service.limits.header_timeout);
    }
    for (bool goes_on = true; goes_on; received.shrink_to_fit()) {
      Http1Exchange exchange(connection, service, received);
      const bool has_request = co_await exchange.read_header();
      if (!has_request) break;
      if (!is_understood) exchange.refuse({Code::invalid_argument, "this port speaks TLS; use https://"});
      co_await service.handler(exchange);
      goes_on = co_await exchange.discard_rest();
    }
    if (!connection.stream.is_broken()) co_await connection.stream.finish_writing(kPartingPatience);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the client has gone or stalled.
  }
}

}  // namespace dsec::http
