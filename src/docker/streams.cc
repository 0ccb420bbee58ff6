#include "docker/streams.h"

#include <boost/endian/conversion.hpp>

#include "base/units.h"

namespace dsec::docker {
namespace {

using namespace std::chrono_literals;

enum Channel : char { kOutput = 1, kErrorOutput = 2, kDaemonsError = 3 };
constexpr auto kPartingPatience = 2s;

// docker-py drops what it reads together with the 101. Where nothing else parts the two, time must, and a
// client that was slow to ask is slow to read. docs/performance.md has the measurement.
async::Duration time_to_read_head(async::Duration reaction) {
  return std::clamp<async::Duration>(50ms + 3 * reaction, 50ms, 2s);
}

std::string frame_head(char stream, size_t size) {
  std::array<unsigned char, 8> head{static_cast<unsigned char>(stream)};
  boost::endian::store_big_u32(&head[4], size);
  return {head.begin(), head.end()};
}

}  // namespace

json::object describe_streams(bool has_terminal, const std::array<int64_t, 2>& size, bool opens_stdin) {
  json::object fields{{"tty", has_terminal}, {"open_stdin", opens_stdin}};
  if (size[0] > 0 && size[1] > 0) fields.insert({{"rows", size[0]}, {"columns", size[1]}});
  return fields;
}

Task<> resize(Visit& visit, const std::string& sandbox, const std::string& process) {
  Ask ask = ask_sandbox("POST", sandbox, {"processes", process, "resize"});
  ask.json.emplace()["rows"] = visit.number("h").value_or(0);
  (*ask.json)["columns"] = visit.number("w").value_or(0);
  co_await visit.api.call(ask);
  co_await visit.exchange.respond(200, "text/plain", {});
}

const char* Streams::content_type() const {
  return wanted_.is_raw ? "application/vnd.docker.raw-stream" : "application/vnd.docker.multiplexed-stream";
}

Task<> Streams::open(async::Duration reaction) {
  http::Exchange& exchange = visit_.exchange;
  exchange.allow_stalls();
  is_open_ = true;
  if (!exchange.request().wants_tunnel) co_return co_await exchange.send_piece(content_type(), {}, {}, false);
  const bool needs_time = !visit_.is_from_cli() && !exchange.fence_switch();
  http::Headers headers;
  headers.emplace_back("Content-Type", content_type());
  exchange.set_head(101, std::move(headers));
  taken_over_ = co_await exchange.switch_protocol(read_ahead_);
  if (needs_time) quiet_until_ = async::Clock::now() + time_to_read_head(reaction);
  taken_over_->reset_on_close(true);  // So that a daemon that is killed doesn't fake the command's end.
  visit_.api.on_hangup = [this] {
    if (!has_client_left_) taken_over_->abort();  // Nor does one that is stopped.
  };
  taken_over_->on_hangup([this] { note_client_left(); });
}

void Streams::note_client_left() {
  has_client_left_ = true;
  visit_.exchange.hangup().request();
}

std::optional<Error> Streams::explain(const Error& error) const {
  if (visit_.exchange.hangup().is_requested()) return std::nullopt;
  return feeder_failure_.value_or(error);
}

Task<> Streams::data(std::string_view bytes, bool is_error_output) {
  const char stream = is_error_output ? kErrorOutput : kOutput;
  if (is_error_output ? wanted_.error_output : wanted_.output) co_await send(stream, bytes);
}

Task<> Streams::send(char stream, std::string_view bytes) {
  std::string frames;
  while (wanted_.is_by_line && !wanted_.is_raw && bytes.find('\n') < bytes.size() - 1) {
    const std::string_view line = bytes.substr(0, bytes.find('\n') + 1);
    frames.append(frame_head(stream, line.size())).append(line);
    bytes.remove_prefix(line.size());
  }
  if (!wanted_.is_raw) frames += frame_head(stream, bytes.size());
  const std::string_view head = frames;
  if (taken_over_ == nullptr)
    co_return co_await visit_.exchange.send_piece(content_type(), head, bytes, false);
  if (const async::Duration left = quiet_until_ - async::Clock::now(); left > 0s)
    co_await async::sleep_for(left);
  std::array<std::string_view, 2> parts{head, bytes};
  const bool is_sent = co_await taken_over_->write(parts);
  if (is_sent) co_return;
  note_client_left();
  throw async::client_hung_up();
}

void Streams::feed(const std::string& sandbox, const std::string& process, bool closes,
                   std::function<Task<>(foreign::Api&)> ready) {
  if (taken_over_ == nullptr) return;
  Ask ask = ask_sandbox("POST", sandbox, {"processes", process, "stdin"});
  ask.query.emplace_back("close", closes ? "true" : "false");
  ask.input = this;
  is_feeding_ = true;
  feeder_.loop().spawn(run_feeder(std::move(ask), std::move(ready)));
}

Task<> Streams::run_feeder(Ask ask, std::function<Task<>(foreign::Api&)> ready) {
  try {
    if (ready) co_await ready(starter_);
    co_await feeder_.call(ask);
  } catch (const Error& error) {
    // The command would wait for ever for the rest, or go on with a part.
    if (error.fault() == Fault::platform && !feeder_.is_cancelled() && !visit_.api.is_cancelled()) {
      feeder_failure_ = error;
      visit_.api.cancel();
    }
  } catch (const std::exception&) {
    visit_.api.cancel();
  }
  feeder_is_over_.set();
}

Task<size_t> Streams::read(std::span<char> buffer) {
  size_t count = read_ahead_.copy(buffer.data(), buffer.size());
  read_ahead_.erase(0, count);
  if (count == 0) count = co_await taken_over_->read_some(buffer);
  if (is_abandoned_) throw async::client_hung_up();
  co_return count;
}

void Streams::abandon() {
  is_abandoned_ = true;
  taken_over_->suspend_reading(true);
}

Task<> Streams::close(const std::optional<Error>& failure) {
  starter_.cancel();
  if (is_feeding_ && !has_client_left_) {
    feeder_.cancel();
    abandon();
  }
  if (is_feeding_) co_await feeder_is_over_.wait();
  visit_.api.on_hangup = nullptr;
  if (taken_over_ != nullptr) taken_over_->on_hangup(nullptr);
  if (visit_.exchange.hangup().is_requested()) co_return visit_.exchange.cut();
  try {
    if (failure) {
      const std::string text = message_of(*failure) + '\n';
      co_await send(kDaemonsError, text);
    }
    co_await end_connection(failure.has_value());
  } catch (const std::exception&) {
    visit_.exchange.cut();
  }
}

Task<> Streams::end_connection(bool has_failed) {
  if (taken_over_ == nullptr) {
    if (!has_failed) co_await visit_.exchange.send_piece(content_type(), {}, {}, true);
    co_return;
  }
  if (has_failed) co_return taken_over_->abort();
  taken_over_->reset_on_close(false);
  co_await taken_over_->finish_writing(kPartingPatience);
  // Closing with unread input would reset the connection, and the client could lose the last output.
  taken_over_->suspend_reading(false);
  std::string scratch(4 * kKiB, '\0');
  const async::Clock::time_point deadline = async::Clock::now() + kPartingPatience;
  for (size_t count = is_feeding_ ? 1 : 0; count > 0 && async::Clock::now() < deadline;)
    count = co_await taken_over_->read_some(scratch, kPartingPatience);
}

}  // namespace dsec::docker
