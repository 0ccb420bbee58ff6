#include "cli/http.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <boost/beast/core/buffers_to_string.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/buffer_body.hpp>
#include <boost/beast/http/chunk_encode.hpp>
#include <boost/beast/http/parser.hpp>
#include <limits>
#include <thread>

#include "base/error.h"
#include "base/units.h"

namespace dsec::cli {
namespace {

namespace http = boost::beast::http;

constexpr size_t kBufferSize = 256 * kKiB;
constexpr int kSilenceMs = 2000;

// The server takes no more of the request. That is no error yet: its response says why.
struct NoLongerHeard : std::exception {};

void send_all(int socket, std::string_view data) {
  while (!data.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(::send(socket, data.data(), data.size(), MSG_NOSIGNAL));
    if (count < 0) throw NoLongerHeard();
    data.remove_prefix(count);
  }
}

std::string head_of(const Request& request) {
  std::string head = request.method + " " + request.target + " HTTP/1.1\r\n";
  for (const auto& [name, value] : request.headers) head += name + ": " + value + "\r\n";
  if (request.produce) return head + "Transfer-Encoding: chunked\r\n\r\n";
  return head + "Content-Length: " + std::to_string(request.body.size()) + "\r\n\r\n";
}

}  // namespace

void Upload::write(std::string_view data) const {
  if (data.empty()) return;  // An empty chunk would end the body.
  send_all(socket_, boost::beast::buffers_to_string(http::chunk_header(data.size())));
  send_all(socket_, data);
  send_all(socket_, "\r\n");
}

bool Upload::await(int fd, std::chrono::milliseconds patience) const {
  // The socket reports a hang-up unasked, so input that never ends can't hold the program.
  std::array<pollfd, 2> waits{{{.fd = fd, .events = POLLIN}, {.fd = socket_}}};
  check(TEMP_FAILURE_RETRY(::poll(waits.data(), waits.size(), patience.count())), "wait for input");
  if (waits[1].revents != 0) throw NoLongerHeard();
  return waits[0].revents != 0;
}

void Upload::write_from(int fd, std::string_view name, const std::function<void(size_t)>& sent) const {
  const auto buffer = std::make_unique_for_overwrite<char[]>(kBufferSize);
  while (await(fd)) {
    const ssize_t count = ::read(fd, buffer.get(), kBufferSize);
    if (count == 0) return;
    if (count < 0 && (errno == EAGAIN || errno == EINTR)) continue;
    if (count < 0) throw file_error("read " + std::string(name));
    write({buffer.get(), static_cast<size_t>(count)});
    if (sent) sent(count);
  }
}

class Exchange::Impl {
 public:
  Impl(Fd socket, Request request) : socket_(std::move(socket)), request_(std::move(request)) {
    parser_.body_limit(std::numeric_limits<uint64_t>::max());
    if (const timeval patience{.tv_sec = request_.patience.count()}; patience.tv_sec > 0) {
      check(::setsockopt(socket_.get(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience),
            "set a timeout");
    }
    if (request_.produce) {
      sender_ = std::jthread([this] { send_request(); });
    } else {
      send_request();
    }
  }

  ~Impl() { hang_up(); }

  void read_header() {
    while (!parser_.is_header_done()) advance();
  }

  unsigned status() const { return parser_.get().result_int(); }
  bool has_header(std::string_view name) const { return parser_.get().count(name) > 0; }

  size_t read_some(std::span<char> buffer) {
    auto& body = parser_.get().body();
    body.data = buffer.data();
    body.size = buffer.size();
    while (body.size == buffer.size() && !parser_.is_done()) advance();
    return buffer.size() - body.size;
  }

  std::pair<Fd, std::string> take_over() {
    return {std::move(socket_), boost::beast::buffers_to_string(received_.data())};
  }

 private:
  void hang_up() { ::shutdown(socket_.get(), SHUT_RDWR); }

  void send_request() {
    try {
      send_all(socket_.get(), head_of(request_) + request_.body);
      if (!request_.produce) return;
      request_.produce(Upload(socket_.get()));
      send_all(socket_.get(), "0\r\n\r\n");
    } catch (const NoLongerHeard&) {
      return;
    } catch (const std::exception&) {
      producer_failure_ = std::current_exception();
      producer_failed_ = true;
      hang_up();
    }
  }

  // Parses what has come, or else waits for more.
  void advance() {
    boost::beast::error_code failure = http::error::need_more;
    if (received_.size() > 0) received_.consume(parser_.put(received_.data(), failure));
    if (failure == http::error::need_more) {
      receive();
    } else if (failure && failure != http::error::need_buffer) {
      throw NotANode("the endpoint's answer is not HTTP: " + failure.message());
    }
  }

  void receive() {
    if (request_.on_silence && request_.patience.count() == 0) {
      pollfd wait{.fd = socket_.get(), .events = POLLIN};
      while (TEMP_FAILURE_RETRY(::poll(&wait, 1, kSilenceMs)) == 0) request_.on_silence();
    }
    const auto space = received_.prepare(kBufferSize);
    const ssize_t count = TEMP_FAILURE_RETRY(::recv(socket_.get(), space.data(), space.size(), 0));
    if (producer_failed_) std::rethrow_exception(producer_failure_);
    if (count > 0) {
      received_.commit(count);
      return;
    }
    boost::beast::error_code failure = http::error::partial_message;
    if (count == 0 && parser_.is_header_done()) parser_.put_eof(failure);
    if (failure) throw Error(Code::unavailable, "the node hung up before it had answered in full");
  }

  Fd socket_;
  Request request_;
  boost::beast::flat_buffer received_{4 * kBufferSize};
  http::response_parser<http::buffer_body> parser_;
  std::exception_ptr producer_failure_;
  std::atomic<bool> producer_failed_ = false;
  std::jthread sender_;  // Last, so that it is joined while the rest lives.
};

Exchange::Exchange(Fd socket, Request request)
    : impl_(std::make_unique<Impl>(std::move(socket), std::move(request))) {
  impl_->read_header();
}

Exchange::Exchange(Exchange&&) noexcept = default;
Exchange::~Exchange() = default;

unsigned Exchange::status() const { return impl_->status(); }

bool Exchange::has_header(std::string_view name) const { return impl_->has_header(name); }

size_t Exchange::read_some(std::span<char> buffer) { return impl_->read_some(buffer); }

std::pair<Fd, std::string> Exchange::take_over() { return impl_->take_over(); }

}  // namespace dsec::cli
