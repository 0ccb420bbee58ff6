#include "rollout/switchboard.h"

#include <spdlog/spdlog.h>

#include <boost/algorithm/string/case_conv.hpp>
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <boost/json/value_from.hpp>
#include <ranges>

#include "codec/json.h"
#include "http/client.h"

namespace dsec::rollout {
namespace {

namespace json = boost::json;
using async::Task;
using Kind = net::RelayMessage::Kind;

constexpr size_t kMostHeadBytes = 64 * kKiB;

json::object checked_head(const std::string& text) {
  node::require_at_most("its head", text.size(), kMostHeadBytes, "bytes");
  const json::object given = json::parse(text).as_object();
  const auto status = codec::field_or<int64_t>(given, "status", 200);
  node::require_range<int64_t>("status", status, 200, 599);
  json::array headers;
  for (const auto& [name, value] : codec::field_or<http::Headers>(given, "headers", {})) {
    http::require_valid_header(name, value);
    if (!http::is_hop_header(name)) headers.push_back(json::array{boost::to_lower_copy(name), value});
  }
  return {{"status", status},
          {"headers", headers},
          {"policy_version", codec::field_or<std::string>(given, "policy_version", {})}};
}

}  // namespace

double ModelCall::age() const {
  return duration.value_or(std::chrono::duration<double>(async::Clock::now() - asked_at).count());
}

void ModelCall::answer_with(int status, const Error& error) {
  head = {{"status", status}, {"headers", json::array{json::array{"content-type", "application/json"}}}};
  reply = json::serialize(json::object{{"error", codec::object_of(error)}});
  extra = {};
  ++offers;  // So that a stream which has begun is cut.
  is_answered = true;
}

struct Switchboard::Line {
  async::Stream& stream;
  bool takes_calls = false;
  bool is_over = false;
  std::vector<uint32_t> withdrawals;
  std::deque<std::string> news;
  async::Event has_work;
  async::Event is_writer_over;
};

bool Switchboard::has_model() const { return line_ != nullptr && line_->takes_calls; }

void Switchboard::tell(const json::object& news) {
  if (line_ == nullptr) return;
  line_->news.push_back(json::serialize(news));
  line_->has_work.set();
}

void Switchboard::note_change() {
  if (std::exchange(is_offering_, has_model() && is_open_) && !is_offering_) {
    for (const auto& call : queue_) {
      call->was_interrupted = true;
      pulse(call->changed);
    }
  }
  stillness_->set_has_model(has_model());
  const std::pair now(lines_, has_model());
  if (std::exchange(told_of_, now) != now && on_trainer_change) on_trainer_change();
  if (line_ != nullptr) line_->has_work.set();
}

void Switchboard::ask(const std::shared_ptr<ModelCall>& call) {
  call->was_interrupted |= !is_offering_;
  queue_.push_back(call);
  note_change();
}

void Switchboard::withdraw(const std::shared_ptr<ModelCall>& call) {
  call->is_withdrawn = true;
  if (call->number == 0) std::erase(queue_, call);
  if (offered_.erase(call->number) > 0) line_->withdrawals.push_back(call->number);
  pulse(call->changed);
  note_change();
}

size_t Switchboard::waiting() const { return queue_.size() + offered_.size(); }

void Switchboard::set_open(bool is_open) {
  is_open_ = is_open;
  for (const auto& [number, call] : offered_) call->was_interrupted |= !is_open;
  note_change();
}

void Switchboard::take_back(const std::shared_ptr<ModelCall>& call) {
  call->number = 0;
  call->was_interrupted = true;
  call->head = {};
  call->reply = {};
  queue_.push_front(call);
  pulse(call->changed);
}

void Switchboard::hang_up() {
  if (line_ == nullptr) return;
  Line& line = *std::exchange(line_, nullptr);
  line.is_over = true;
  line.has_work.set();
  line.stream.shut_down();
  ++lines_;
  for (const auto& [number, call] : std::views::reverse(offered_)) take_back(call);
  offered_.clear();
  note_change();
}

Task<> Switchboard::write_offers(Line& line) try {
  while (!line.is_over) {
    net::Batch batch;
    std::shared_ptr<ModelCall> call;
    std::string text;
    if (!line.withdrawals.empty()) {
      batch.add(Kind::withdrawal, line.withdrawals.back(), {});
      line.withdrawals.pop_back();
    } else if (!line.news.empty()) {
      text = std::move(line.news.front());
      line.news.pop_front();
      batch.add(Kind::heartbeat, 0, text);
    } else if (is_offering_ && !queue_.empty()) {
      call = std::move(queue_.front());
      queue_.pop_front();
      call->number = last_number_ = last_number_ % UINT32_MAX + 1;
      call->request["offer"] = ++call->offers;
      offered_[call->number] = call;
      text = json::serialize(call->request);
      batch.add(Kind::request, call->number, text);
      batch.add(Kind::data, call->number, call->body);
    } else {
      line.has_work.clear();
      co_await line.has_work.wait();
      continue;
    }
    const bool is_sent = co_await batch.send(line.stream);
    if (!is_sent && !line.is_over) hang_up();
  }
  line.is_writer_over.set();
} catch (const std::exception&) {
  if (!line.is_over) hang_up();
  line.is_writer_over.set();
}

// What is wrong with a reply is told to the agent as the trainer's failure, and so shows in the result.
void Switchboard::take(Line& line, const net::RelayMessage& message) {
  const auto found = offered_.find(message.number);
  if (found == offered_.end()) return;
  const std::shared_ptr<ModelCall> call = found->second;
  try {
    if (message.kind == Kind::withdrawal) {
      take_back(call);
    } else if (message.kind == Kind::head && call->head.empty()) {
      call->head = checked_head(message.bytes);
    } else if (message.kind == Kind::data && !call->head.empty()) {
      node::require_at_most("a reply", call->reply.size() + message.bytes.size(), net::kMostReplyBytes,
                            "bytes");
      call->reply += message.bytes;
    } else if (message.kind == Kind::end && !call->head.empty()) {
      if (!message.bytes.empty())
        call->extra = codec::without_infinities(json::parse(message.bytes)).as_object();
      call->is_answered = true;
    } else {
      throw Error(Code::invalid_argument, "its messages are out of order");
    }
  } catch (const std::exception& error) {
    call->answer_with(502,
                      Error(Code::model_failed, error.what()).within("the trainer's reply is not valid"));
    line.withdrawals.push_back(message.number);
  }
  if (call->is_answered || call->number == 0) offered_.erase(found);
  if (call->number == 0 || !line.withdrawals.empty()) line.has_work.set();
  pulse(call->changed);
}

Task<bool> Switchboard::serve(async::Stream& stream, const Heard& heard) {
  hang_up();
  Line line{stream};
  line_ = &line;
  loop_.spawn(write_offers(line));
  bool has_left = false;
  try {
    while (!has_left) {
      const std::optional<net::RelayMessage> message = co_await net::receive_message(stream);
      if (!message || line.is_over) break;
      has_left = message->kind == Kind::farewell;
      if (message->kind != Kind::heartbeat) {
        take(line, *message);
        continue;
      }
      const json::object heartbeat = json::parse(message->bytes, {}, codec::kDeepJson).as_object();
      line.takes_calls = codec::field_or(heartbeat, "takes_calls", true);
      heard(heartbeat);
      note_change();
    }
  } catch (const std::exception& error) {
    spdlog::warn("hanging up on a trainer: {}", error.what());
  }
  if (!line.is_over) hang_up();
  co_await line.is_writer_over.wait();
  co_return has_left;
}

}  // namespace dsec::rollout
