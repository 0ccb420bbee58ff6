#include "rollout/outpost.h"

#include <spdlog/spdlog.h>

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>

#include "codec/json.h"
#include "rollout/job.h"

namespace dsec::rollout {
namespace {

using async::Clock;
using async::Task;
using Message = net::RelayMessage;
using namespace std::chrono_literals;

constexpr async::Duration kBetweenStates = 500ms;
constexpr async::Duration kBranchesLongestSilence = 10s;
constexpr async::Duration kIdleBranchIsKept = 30s;
constexpr async::Duration kLostBranchIsSought = 24h;  // To have it drop what has been given to others since.
constexpr async::Duration kFirstRedialPause = 20ms;
constexpr async::Duration kLongestRedialPause = 500ms;

boost::json::object parse_from_branch(const std::string& text) {
  return std::move(boost::json::parse(text, {}, codec::kDeepJson).as_object());
}

}  // namespace

bool Outpost::is_idle() const { return postings_.empty() && Clock::now() > idle_since_ + kIdleBranchIsKept; }

Task<> Outpost::run() {
  const Elsewhere::Session session = [this](async::Stream& stream) { return converse(stream); };
  for (async::Duration pause = kFirstRedialPause; !is_let_go_.is_set();
       pause = std::min(2 * pause, kLongestRedialPause)) {
    bool is_replaced = false;
    try {
      co_await shop_.elsewhere->connect(node_, job_.record(), session);
      if (std::exchange(has_said_farewell_, false) && postings_.empty()) break;
      pause = kFirstRedialPause;
    } catch (const std::exception&) {
      is_replaced = current_error().code() == Code::lease_lost;
      const Elsewhere::Standing standing = shop_.elsewhere->standing_of(node_);
      if (postings_.empty() &&
          (standing == Elsewhere::Standing::forgotten || Clock::now() > idle_since_ + kLostBranchIsSought))
        break;
      for (const auto& [id, posting] : postings_) {
        if (standing == Elsewhere::Standing::present || posting->state == Posting::State::finished) continue;
        posting->state = Posting::State::lost;
        posting->changed.set();
      }
    }
    if (is_replaced) co_return co_await job_.resign();
    co_await is_let_go_.wait(is_idle() ? 10 * pause : pause);
  }
}

void Outpost::let_go() {
  is_let_go_.set();
  if (line_) line_->stream.abort();
}

void Outpost::tell(boost::json::object message) {
  if (!line_) return;
  message["takes_calls"] = job_.partners().switchboard->has_model();
  line_->unsent.push_back({Message::Kind::heartbeat, 0, boost::json::serialize(message)});
  line_->has_work.set();
}

void Outpost::tell_state(bool has_heard_trainer) {
  const JobRecord& record = job_.record();
  tell({{"paused", record.is_paused()},
        {"has_trainer", job_.partners().switchboard->has_trainer() && !record.has_lapsed},
        {"has_heard_trainer", has_heard_trainer},
        {"abandon_after", record.lease.abandon_after}});
}

void Outpost::post(Posting& posting) {
  postings_[posting.id()] = &posting;
  if (!line_) return;
  boost::json::object rollout = object_of(posting.record);
  rollout["id"] = posting.id();
  tell({{"run", std::move(rollout)}});
}

void Outpost::unpost(const Posting& posting) {
  postings_.erase(posting.id());
  idle_since_ = Clock::now();
}

Task<> Outpost::write(Line& line) {
  try {
    for (Clock::time_point due = Clock::now() + kBetweenStates; !line.is_over;) {
      if (Clock::now() >= due) {
        if (Clock::now() > line.heard_at + kBranchesLongestSilence) break;
        due = Clock::now() + kBetweenStates;
        tell_state();
        if (is_idle() && !std::exchange(has_said_farewell_, true))
          line.unsent.push_back({Message::Kind::farewell});
      }
      line.has_work.clear();
      if (line.unsent.empty()) co_await line.has_work.wait(due - Clock::now());
      const std::deque<Message> messages = std::exchange(line.unsent, {});
      for (const Message& message : messages) {
        net::Batch batch;
        batch.add(message.kind, message.number, message.bytes);
        co_await batch.send(line.stream, kBranchesLongestSilence);
      }
    }
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): it has stalled.
  }
  line.stream.abort();
  line.is_writer_over.set();
}

void Outpost::hear(const boost::json::object& news) {
  waiting_calls_ = codec::field_or(news, "waiting_calls", waiting_calls_);
  const auto found = postings_.find(codec::field_or<std::string>(news, "id", {}));
  if (found == postings_.end() || found->second->state == Posting::State::finished) return;
  Posting& posting = *found->second;
  posting.state =
      codec::field_or(news, "is_finished", false) ? Posting::State::finished : Posting::State::running;
  posting.sandbox = codec::field_or(news, "sandbox", posting.sandbox);
  posting.worker = codec::field_or(news, "worker", posting.worker);
  posting.changed.set();
}

Task<> Outpost::converse(async::Stream& stream) {
  if (is_let_go_.is_set()) co_return;
  const auto line = line_ = std::make_shared<Line>(stream);
  const std::shared_ptr<Switchboard> switchboard = job_.partners().switchboard;
  tell({{"only", job_.postings_at(node_)}});
  tell_state();
  for (const auto& [id, posting] : postings_) post(*posting);
  shop_.services.loop.spawn(write(*line));
  try {
    for (std::string request;;) {
      std::optional<Message> message = co_await net::receive_message(stream);
      if (!message) break;
      line->heard_at = Clock::now();
      if (message->kind == Message::Kind::heartbeat) hear(parse_from_branch(message->bytes));
      if (message->kind == Message::Kind::request) request = std::move(message->bytes);
      if (message->kind == Message::Kind::data)
        take_call(line, message->number, request, std::move(message->bytes));
      if (message->kind == Message::Kind::withdrawal && line->calls.contains(message->number))
        switchboard->withdraw(line->calls.at(message->number));
    }
  } catch (const std::exception& error) {
    spdlog::warn("hanging up on a job's branch on the node {}: {}", node_, error.what());
  }
  line_.reset();
  line->is_over = true;
  line->has_work.set();
  stream.abort();
  waiting_calls_ = 0;
  for (const auto& [number, call] : line->calls) switchboard->withdraw(call);
  co_await line->is_writer_over.wait();
}

void Outpost::take_call(const std::shared_ptr<Line>& line, uint32_t number, const std::string& request,
                        std::string body) {
  const auto call = line->calls[number] = std::make_shared<ModelCall>();
  call->request = parse_from_branch(request);
  call->body = std::move(body);
  call->offers = codec::field_or<int64_t>(call->request, "offer", 1) - 1;
  call->asked_at = Clock::now();
  job_.partners().switchboard->ask(call);
  shop_.services.loop.spawn(pass_reply_on(line, job_.partners().switchboard, number, call));
}

// A call that has to wait, or begin again, goes back to the branch, which must know that it was held up.
Task<> Outpost::pass_reply_on(std::shared_ptr<Line> line, std::shared_ptr<Switchboard> switchboard,
                              uint32_t number, std::shared_ptr<ModelCall> call) {
  const auto send = [&](Message::Kind kind, std::string bytes) {
    line->unsent.push_back({kind, number, std::move(bytes)});
    line->has_work.set();
  };
  std::optional<int64_t> offer;  // Whose reply has begun to go out.
  for (size_t sent = 0; !call->is_withdrawn;) {
    const bool is_waiting = call->number == 0 && call->was_interrupted && !call->is_answered;
    if (is_waiting || (offer && (offer != call->offers || call->head.empty()))) {
      send(Message::Kind::withdrawal, {});
      if (!call->is_answered) switchboard->withdraw(call);
      break;
    }
    if (!call->head.empty() && !std::exchange(offer, call->offers))
      send(Message::Kind::head, boost::json::serialize(call->head));
    if (call->reply.size() > sent)
      send(Message::Kind::data, call->reply.substr(std::exchange(sent, call->reply.size())));
    if (call->is_answered) {
      send(Message::Kind::end, call->extra.empty() ? "" : boost::json::serialize(call->extra));
      break;
    }
    co_await call->changed.wait();
  }
  line->calls.erase(number);
}

}  // namespace dsec::rollout
