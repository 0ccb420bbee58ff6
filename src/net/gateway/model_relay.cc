#include "net/gateway/model_relay.h"

#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>

#include "base/text.h"
#include "codec/json.h"
#include "net/messages.h"

namespace dsec::net {
namespace {

namespace json = boost::json;
using async::Task;

constexpr uint64_t kMostRelayedBytes = 2 * kMostRequestBytes;  // Of one sandbox's requests at a time.
constexpr std::chrono::milliseconds kTimeBetweenTries(50);

// Keys are the trainer's to add, and replies are recorded as they can be read.
bool stays_behind(const std::string& header) {
  return http::is_hop_header(header) || header == "authorization" || header == "x-api-key" ||
         header == "api-key" || header == "accept-encoding";
}

class RelayedCall {
 public:
  RelayedCall(Shared& shared, Link& link, http::Exchange& exchange)
      : shared_(shared), link_(link), exchange_(exchange) {}
  RelayedCall(const RelayedCall&) = delete;
  RelayedCall& operator=(const RelayedCall&) = delete;
  ~RelayedCall() { link_.relayed_bytes -= body_.size(); }

  Task<> read_request() {
    const http::RequestHead head = exchange_.head();
    request_ = {{"sandbox", link_.id},
                {"id", random_hex(12)},
                {"method", head.method},
                {"path", codec::as_text(head.path)}};
    json::array& headers = request_["headers"].emplace_array();
    for (const auto& [name, value] : head.headers) {
      const std::string lowered = boost::to_lower_copy(name);
      if (!stays_behind(lowered)) headers.push_back(json::array{lowered, codec::as_text(value)});
    }
    const uint64_t announced = exchange_.request().body_size.value_or(0);
    std::string piece(std::clamp(announced, 4 * kKiB, 256 * kKiB), '\0');
    while (exchange_.has_unread_body()) {
      if (std::max(announced, body_.size()) > kMostRequestBytes)
        throw Error(Code::limit_exceeded, "a request to the model holds at most 32 MiB");
      if (link_.relayed_bytes > kMostRelayedBytes)
        throw Error(Code::limit_exceeded, "a sandbox's requests to the model hold at most 64 MiB at a time");
      const size_t count = co_await exchange_.read(piece);
      body_.append(piece, 0, count);
      link_.relayed_bytes += count;
    }
  }

  Task<> relay() {
    bool has_waited = false;
    while (!is_over_ && !exchange_.hangup().is_requested()) {
      if (Fd socket = connect_to_node(shared_.data_dir.get())) {
        async::Stream node(shared_.loop, std::move(socket));
        const async::Cancellation::Hook hook(exchange_.hangup(), [&] { node.shut_down(); });
        co_await ask(node, has_waited);
      }
      if (is_over_ || exchange_.hangup().is_requested()) break;
      has_waited = true;
      co_await async::sleep_for(kTimeBetweenTries);
    }
    if (!is_over_ && has_waited) note(kCallGivenUp);
  }

 private:
  void note(const char* what) {
    link_.refusals.add({kModelHost, 80, "tcp", Refusal::Cause::unreachable, what});
  }

  Task<> ask(async::Stream& node, bool has_waited) {
    request_["waited"] = has_waited ? std::chrono::duration<double>(async::Clock::now() - began_).count() : 0;
    const std::string text = json::serialize(request_);
    Batch batch;
    batch.add(RelayMessage::Kind::request, 0, text);
    batch.add(RelayMessage::Kind::data, 0, body_);
    co_await batch.send(node);
    reply_.clear();
    compared_ = 0;
    while (!is_over_) {
      const std::optional<RelayMessage> message = co_await receive_message(node);
      if (!message) co_return;
      if (message->kind == RelayMessage::Kind::head) take_head(json::parse(message->bytes).as_object());
      if (message->kind == RelayMessage::Kind::data) reply_ += message->bytes;
      is_over_ = message->kind == RelayMessage::Kind::end;
      if (is_live_ || !sent_.empty()) {
        co_await pass_on();
      } else if (is_over_) {
        co_await exchange_.respond(status_, content_type_, reply_);
      }
    }
  }

  void take_head(const json::object& head) {
    status_ = codec::field_or(head, "status", 200);
    is_live_ = codec::field_or(head, "live", false) && !exchange_.request().is_http_1_0;
    auto headers = codec::field_or<http::Headers>(head, "headers", {});
    const auto type = std::ranges::find(headers, "content-type", &http::Headers::value_type::first);
    content_type_ = type == headers.end() ? "application/octet-stream" : type->second;
    std::erase_if(headers, [](const auto& header) { return header.first == "content-type"; });
    exchange_.set_head(status_, std::move(headers));
  }

  // What the sandbox has been sent can't be taken back, so a second reply must begin as the first did.
  Task<> pass_on() {
    const size_t common = std::min(sent_.size(), reply_.size());
    const bool differs =
        sent_.compare(compared_, common - compared_, reply_, compared_, common - compared_) != 0;
    if (differs || (is_over_ && common < sent_.size())) {
      note(kStreamBroken);
      is_over_ = true;
      co_return;
    }
    const std::string_view fresh = std::string_view(reply_).substr(common);
    sent_ += fresh;
    compared_ = reply_.size();
    if (!fresh.empty() || is_over_) co_await exchange_.send_piece(content_type_, {}, fresh, is_over_);
  }

  Shared& shared_;
  Link& link_;
  http::Exchange& exchange_;
  async::Clock::time_point began_ = async::Clock::now();
  json::object request_;
  std::string body_;
  int status_ = 200;
  std::string content_type_;
  std::string reply_;
  std::string sent_;
  size_t compared_ = 0;  // How much of this reply is known to be as what was sent.
  bool is_live_ = false;
  bool is_over_ = false;
};

}  // namespace

Task<> relay_model_call(Shared& shared, Link& link, http::Exchange& exchange) {
  exchange.allow_stalls();
  const async::Turnstile::Place place = co_await link.model_calls.enter();
  RelayedCall call(shared, link, exchange);
  std::optional<Error> refusal;
  try {
    co_await call.read_request();
  } catch (const Error& error) {
    refusal = error;
  }
  if (!refusal) co_return co_await call.relay();
  const std::string text = json::serialize(json::object{{"error", codec::object_of(*refusal)}});
  const int status = refusal->code() == Code::limit_exceeded ? 413 : 400;
  co_await exchange.respond(status, "application/json", text);
}

}  // namespace dsec::net
