#include "e2b/rpc.h"

#include <boost/endian/conversion.hpp>
#include <boost/json/serialize.hpp>

#include "base/text.h"
#include "base/units.h"
#include "e2b/errors.h"

namespace dsec::e2b {
namespace {

constexpr std::string_view kStreamType = "application/connect+json";
constexpr size_t kEnvelopeHeadBytes = 5;
enum EnvelopeFlags : char { kPlain = 0, kLast = 2 };

Task<> send_envelope(http::Exchange& exchange, char flags, std::string_view message) {
  std::array<char, kEnvelopeHeadBytes> head{flags};
  boost::endian::store_big_u32(reinterpret_cast<unsigned char*>(&head[1]), message.size());
  const std::string_view text(head.data(), head.size());
  co_await exchange.send_piece(kStreamType, text, message, flags == kLast);
}

// Fewer only at the end. Memory is taken as they come, since a size is only the client's word.
Task<std::string> read_bytes(async::Input& input, size_t wanted) {
  std::string bytes;
  for (size_t count = 1; count > 0 && bytes.size() < wanted;) {
    const size_t size = bytes.size();
    bytes.resize(std::min<size_t>(wanted, size + 64 * kKiB));
    count = co_await input.read(std::span(bytes).subspan(size));
    bytes.resize(size + count);
  }
  co_return bytes;
}

void require_stream(const Visit& visit) {
  if (!is_stream(visit)) throw Error(Code::invalid_argument, "this call takes application/connect+json");
}

Error cut_short() { return {Code::invalid_argument, "the request ends within a message"}; }

size_t size_in(std::string_view envelope) {
  if (envelope.size() < kEnvelopeHeadBytes) throw cut_short();
  if (envelope[0] != kPlain) throw unsupported("a message that is compressed, or has other flags");
  const size_t size = boost::endian::load_big_u32(reinterpret_cast<const unsigned char*>(&envelope[1]));
  if (size > kMostMessageBytes) throw Error(Code::limit_exceeded, "a message holds at most 16 MiB");
  return size;
}

Fields open_envelope(std::string_view envelope) {
  const size_t size = size_in(envelope);
  if (envelope.size() < kEnvelopeHeadBytes + size) throw cut_short();
  return {foreign::parse_object(envelope.substr(kEnvelopeHeadBytes, size), "a message"), "a message"};
}

}  // namespace

bool is_stream(const Visit& visit) { return visit.header("Content-Type").starts_with(kStreamType); }

void require_json(const Visit& visit) {
  const std::string type = visit.header("Content-Type");
  if (!is_stream(visit) && !type.starts_with("application/json"))
    throw unsupported("the Content-Type " + quote(type), "send JSON");
  for (const char* const name : {"Content-Encoding", "Connect-Content-Encoding"}) {
    if (const std::string coding = visit.header(name); !coding.empty() && coding != "identity")
      throw unsupported(std::string(name) + ' ' + quote(coding));
  }
}

std::optional<double> time_limit_of(const Visit& visit) {
  constexpr double kYear = 365 * 24 * 3600;
  const std::string text = visit.header("Connect-Timeout-Ms");
  const std::optional<uint64_t> milliseconds = parse_number<uint64_t>(text.empty() ? "0" : text);
  if (!milliseconds) throw Error(Code::invalid_argument, "Connect-Timeout-Ms is no number: " + quote(text));
  if (milliseconds == 0) return std::nullopt;
  return std::min(static_cast<double>(*milliseconds) / 1000, kYear);
}

Task<std::optional<Fields>> read_envelope(Visit& visit) {
  require_stream(visit);
  std::string envelope = co_await read_bytes(visit.exchange, kEnvelopeHeadBytes);
  if (envelope.empty()) co_return std::nullopt;
  const std::string message = co_await read_bytes(visit.exchange, size_in(envelope));
  co_return open_envelope(envelope.append(message));
}

Task<Fields> read_only_envelope(Visit& visit) {
  require_stream(visit);
  const std::string body = co_await visit.exchange.read_json(nullptr, kEnvelopeHeadBytes + kMostMessageBytes);
  if (body.empty()) throw Error(Code::invalid_argument, "the request has no message");
  co_return open_envelope(body);
}

Task<> fail_stream(Visit& visit, const json::object& error) {
  const std::string message = R"({"error":)" + json::serialize(error) + '}';
  co_await send_envelope(visit.exchange, kLast, message);
}

Outflow::Outflow(Visit& visit, std::string ping)
    : api(visit.api, false), visit_(visit), ping_(std::move(ping)) {}

Task<> Outflow::carry(Task<> work, std::optional<double> time_limit) {
  const int64_t asked = parse_number<int64_t>(visit_.header("Keepalive-Ping-Interval")).value_or(90);
  const async::Clock::time_point deadline =
      time_limit ? async::Clock::now() + async::from_seconds(*time_limit) : async::Clock::time_point::max();
  visit_.exchange.allow_stalls();
  api.loop().spawn(keep_time(std::chrono::seconds(std::clamp<int64_t>(asked, 1, 3600)), deadline));
  std::exception_ptr failure;
  try {
    co_await std::move(work);
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  work_is_over_.set();
  co_await keeper_is_over_.wait();
  if (failure && is_late_) throw timed_out("the call's time is up");
  if (failure) std::rethrow_exception(failure);
  co_await send_envelope(visit_.exchange, kLast, "{}");
}

Task<> Outflow::send(std::string_view message) {
  const async::Turnstile::Place turn = co_await turns_.enter();
  co_await send_envelope(visit_.exchange, kPlain, message);
}

// No ping goes first, since an SDK takes the first message for the start.
Task<> Outflow::keep_time(async::Duration interval, async::Clock::time_point deadline) {
  try {
    for (;;) {
      const async::Duration pause = std::min(interval, deadline - async::Clock::now());
      const bool is_over = co_await work_is_over_.wait(pause);
      is_late_ = !is_over && async::Clock::now() >= deadline;
      if (is_over || is_late_) break;
      if (visit_.exchange.has_begun_response() && !ping_.empty()) co_await send(ping_);
    }
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the client has gone.
  }
  api.cancel();
  keeper_is_over_.set();
}

}  // namespace dsec::e2b
