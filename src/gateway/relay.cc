#include "gateway/relay.h"

#include <fmt/format.h>

#include "base/on_exit.h"
#include "base/units.h"

namespace dsec::gateway {
namespace {

using async::Task;

constexpr size_t kSmallBodyBytes = 64 * kKiB;
constexpr size_t kLargestWholeResponse = kMiB;

// A call that waits for hours holds little, and one that moves much takes large steps.
class GrowingBuffer {
 public:
  std::span<char> room() { return bytes_; }
  std::string_view filled(size_t count) const { return {bytes_.data(), count}; }
  void note_read(size_t count) {
    if (count == bytes_.size() && count < kMostBytes) bytes_.resize(8 * count);
  }

 private:
  static constexpr size_t kMostBytes = 256 * kKiB;
  std::string bytes_ = std::string(4 * kKiB, '\0');
};

// Sends the rest of a request's body while the response is read.
class Upload {
 public:
  Upload(Visit& visit, cluster::Call& call) : exchange_(visit.exchange), call_(call) {}

  Task<> run() {
    try {
      co_await send_all();
    } catch (const std::exception&) {
      if (!is_abandoned_) failure = current_error();
      call_.abort();
    }
    is_over_.set();
  }

  Task<> end() {
    if (is_over_.is_set()) co_return;
    is_abandoned_ = true;
    exchange_.abandon();
    call_.abort();
    co_await is_over_.wait();
  }

  std::optional<Error> failure;  // The client's.

 private:
  Task<> send_all() {
    const bool is_chunked = !exchange_.request().body_size;
    GrowingBuffer buffer;
    for (bool goes_on = true; goes_on;) {
      const size_t count = co_await exchange_.read(buffer.room());
      goes_on = exchange_.has_unread_body();
      const std::string before = is_chunked && count > 0 ? fmt::format("{:x}\r\n", count) : "";
      const std::string after =
          std::string(before.empty() ? "" : "\r\n") + (is_chunked && !goes_on ? "0\r\n\r\n" : "");
      const bool is_taken = co_await call_.send(before, buffer.filled(count), after);
      if (!is_taken) co_return;
      buffer.note_read(count);
    }
    call_.note_all_sent();
  }

  http::Exchange& exchange_;
  cluster::Call& call_;
  async::Event is_over_;
  bool is_abandoned_ = false;
};

// So that it leaves in one packet with the head, and can be sent again.
Task<> read_small_body(Visit& visit) {
  const std::optional<uint64_t> size = visit.request().body_size;
  std::string& body = visit.question.body;
  if (!visit.exchange.has_unread_body() || !size || *size > kSmallBodyBytes || !body.empty()) co_return;
  body.resize(*size);
  const size_t count = co_await visit.exchange.read(body);
  body.resize(count);
}

Task<> pass_body(Visit& visit, cluster::Call& call, int status) {
  const std::string_view type = call.header("Content-Type");
  if (call.body_size().value_or(UINT64_MAX) <= kLargestWholeResponse) {
    const std::string body = co_await call.read_whole_body();
    co_return co_await visit.exchange.respond(status, type, body);
  }
  visit.exchange.set_head(status, {});
  for (GrowingBuffer buffer; !call.is_read();) {
    const size_t count = co_await call.read_body(buffer.room());
    co_await visit.exchange.send_piece(type, {}, buffer.filled(count), call.is_read());
    buffer.note_read(count);
  }
}

Task<std::optional<cluster::Answer>> pass_response(Visit& visit, cluster::Call& call, int& status) {
  status = co_await call.read_status(visit.request().method == "HEAD");
  if (status == 101) co_return std::nullopt;
  if (call.header(cluster::kRefusalHeader).empty()) {
    co_await pass_body(visit, call, status);
    co_return std::nullopt;
  }
  cluster::Answer refusal{.status = status, .refusal = std::string(call.header(cluster::kRefusalHeader))};
  refusal.body = co_await call.read_whole_body();
  co_return refusal;
}

}  // namespace

Task<std::optional<cluster::Answer>> relay(Visit& visit, const cluster::Peer& peer) {
  http::Exchange& exchange = visit.exchange;
  const std::shared_ptr<cluster::Link> link = peer.link;
  co_await read_small_body(visit);
  exchange.allow_stalls();  // The node decides how long this call may stand still.
  const bool is_whole = !exchange.has_unread_body();
  const std::string head = cluster::head_of(
      visit.question, *link, is_whole ? visit.question.body.size() : visit.request().body_size);

  cluster::Call call(link);
  std::optional<async::Cancellation::Hook> hook(std::in_place, exchange.hangup(), [&call] { call.abort(); });
  co_await call.connect();
  const bool is_sent = co_await call.send(head, visit.question.body);
  if (is_sent && is_whole) call.note_all_sent();
  visit.has_spent_body = !is_whole;
  Upload upload(visit, call);
  if (!is_whole) visit.hub.loop.spawn(upload.run());

  int status = 0;
  std::optional<cluster::Answer> refusal;
  std::exception_ptr failure;
  try {
    refusal = co_await pass_response(visit, call, status);
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  if (!is_whole) co_await upload.end();
  if (failure && upload.failure) throw Error(*upload.failure);
  if (failure) std::rethrow_exception(failure);
  if (refusal && !is_whole) refusal->require_success();
  hook.reset();
  // A node that wants no more of the body says so, and its client isn't waited for either.
  if (exchange.has_unread_body() && call.header("Connection") == "close") exchange.hangup().request();
  if (status != 101) co_return refusal;

  std::string from_client;
  std::string from_node;
  async::Stream& node = call.switch_protocol(from_node);
  async::Stream* const client = co_await exchange.switch_protocol(from_client);
  co_await join(visit.hub.loop, exchange.hangup(), *client, from_client, node, from_node);
  co_return std::nullopt;
}

Task<> relay_finally(Visit& visit, std::shared_ptr<cluster::Peer> peer) {
  ++peer->calls;
  const OnExit uncount([&] { --peer->calls; });
  const std::optional<cluster::Answer> refusal = co_await relay(visit, *peer);
  if (refusal) refusal->require_success();
}

}  // namespace dsec::gateway
