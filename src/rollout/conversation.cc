#include "rollout/conversation.h"

#include <spdlog/spdlog.h>

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>

#include "base/text.h"
#include "codec/json.h"
#include "digest/sha256.h"

namespace dsec::rollout {
namespace {

namespace json = boost::json;
using async::Task;
using codec::field_or;

constexpr size_t kMostPendingCalls = 256;
constexpr uint64_t kMostPendingBytes = 128 * kMiB;

std::string id_of(const ModelCall& call) { return field_or<std::string>(call.request, "id", {}); }
int status_of(const ModelCall& call) { return field_or(call.head, "status", 0); }

// The clients of OpenAI and Anthropic count their tries. Any other's second request is a new sample.
bool says_it_is_a_retry(const json::object& request) {
  const auto headers = field_or<http::Headers>(request, "headers", {});
  return std::ranges::any_of(headers, [](const auto& header) {
    return header.first == "x-stainless-retry-count" && header.second != "0";
  });
}

journal::Entry entry_of(const ModelCall& call) {
  const double duration = call.age();
  json::object arguments;
  for (const char* const name : {"method", "path", "headers", "caller", "sandbox"})
    arguments[name] = call.request.at(name);
  json::object head = call.head;
  head.insert({{"held_up", call.was_held_up()}, {"offers", call.offers}});
  const std::string extra = call.extra.empty() ? "" : json::serialize(json::object{{"extra", call.extra}});
  return {{.name = "model_call",
           .arguments = std::move(arguments),
           .input = journal::Bytes::of(call.body),
           .key = id_of(call),
           .fingerprint = call.fingerprint,
           .at = unix_now() - duration},
          journal::Outcome{.preface = journal::Bytes::of(json::serialize(head)),
                           .result = journal::Bytes::of(extra),
                           .output = journal::Bytes::of(call.reply),
                           .duration = duration}};
}

std::map<std::string, std::vector<std::string>> index_of(const journal::Log& log) {
  std::map<std::string, std::vector<std::string>> index;
  for (const std::string& id : log.keys()) index[log.fingerprint_of(id)].push_back(id);
  return index;
}

// Counts among a call's listeners, and wakes when the gateway hangs up.
class Listener {
 public:
  Listener(async::Stream& gateway, ModelCall& call) : gateway_(gateway), call_(call) {
    ++call.listeners;
    gateway.on_hangup([this] {
      has_gone = true;
      pulse(call_.changed);
    });
  }
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;
  ~Listener() {
    gateway_.on_hangup(nullptr);
    --call_.listeners;
  }

  bool has_gone = false;

 private:
  async::Stream& gateway_;
  ModelCall& call_;
};

}  // namespace

Task<> refuse_model_call(async::Stream& gateway, const Error& error) {
  ModelCall call;
  call.answer_with(410, error);
  const std::string head = json::serialize(call.head);
  net::Batch batch;
  batch.add(net::RelayMessage::Kind::head, 0, head);
  batch.add(net::RelayMessage::Kind::data, 0, call.reply);
  batch.add(net::RelayMessage::Kind::end, 0, {});
  co_await batch.send(gateway);
}

Conversation::Conversation(Workshop& shop, Partners partners, const Record& rollout, bool is_new)
    : shop_(shop),
      partners_(std::move(partners)),
      name_(rollout.spec.name),
      labels_(rollout.spec.labels),
      is_live_(rollout.spec.live_streams),
      log_(shop.model_logs.open(rollout.id_of_attempt(rollout.attempt), is_new)),
      earlier_log_(rollout.attempt == 1
                       ? nullptr
                       : shop.model_logs.open(rollout.id_of_attempt(rollout.attempt - 1), false)),
      is_loaded_(is_new && !earlier_log_) {}

void Conversation::close_earlier_log() {
  if (earlier_log_) earlier_log_->close();
}

Task<> Conversation::load() {
  if (is_loaded_) co_return;
  const auto turn = co_await turns_.enter();
  if (is_loaded_) co_return;
  co_await log_->load();
  if (earlier_log_) co_await earlier_log_->load();
  recorded_ = index_of(*log_);
  if (earlier_log_) earlier_ = index_of(*earlier_log_);
  if (const std::vector<std::string> ids = log_->keys(); !ids.empty()) {
    const journal::Entry entry = co_await log_->read(ids.back(), kMiB);
    const json::object head = json::parse(entry.outcome.value().preface.kept).as_object();
    last_ = {ids.back(), field_or<std::string>(entry.operation.arguments, "sandbox", {}),
             entry.operation.at + entry.outcome->duration, field_or(head, "status", 0),
             field_or(head, "held_up", false)};
  }
  is_loaded_ = true;
}

Task<Conversation::LastCall> Conversation::last_call() {
  co_await load();
  LastCall last = last_;
  if (const auto found = pending_.find(last.id); found != pending_.end())
    last.was_held_up = found->second->was_held_up();
  co_return last;
}

void Conversation::end() {
  has_ended_ = true;
  for (const auto& [id, call] : pending_) partners_.switchboard->withdraw(call);
}

Conversation::Call Conversation::find_pending(const ModelCall& asked, bool is_retry) const {
  if (const auto found = pending_.find(id_of(asked)); found != pending_.end()) return found->second;
  for (const auto& [id, call] : pending_) {
    if (call->fingerprint == asked.fingerprint && (call->listeners == 0 || is_retry)) return call;
  }
  return nullptr;
}

// A request that had failed is worth another try, unless this is the very same call.
Task<bool> Conversation::recall(journal::Log& log, const std::string& key, ModelCall& call) {
  journal::Entry entry = co_await log.read(key);
  journal::Outcome& outcome = entry.outcome.value();
  json::object head = json::parse(outcome.preface.kept).as_object();
  if (field_or(head, "status", 0) >= 400 && key != id_of(call)) co_return false;
  for (const char* const name : {"held_up", "offers"}) head.erase(name);
  call.head = std::move(head);
  call.reply = std::move(outcome.output.kept);
  if (outcome.result.size > 0)
    call.extra = json::parse(outcome.result.kept, {}, codec::kDeepJson).at("extra").as_object();
  call.is_answered = true;
  co_return true;
}

std::optional<Error> Conversation::find_refusal(const ModelCall& call) const {
  uint64_t bytes = call.body.size();
  for (const auto& [id, other] : pending_) bytes += other->body.size();
  if (pending_.size() >= kMostPendingCalls || bytes > kMostPendingBytes)
    return Error(Code::limit_exceeded, "a rollout has at most 256 model calls without a reply, of 128 MiB");
  if (!log_->has_room_for(bytes))
    return Error(Code::limit_exceeded, "a rollout's model calls hold at most 1 GiB");
  return std::nullopt;
}

Task<Conversation::Call> Conversation::find_or_ask(Call asked, bool is_retry) {
  const auto turn = co_await turns_.enter();
  if (Call pending = find_pending(*asked, is_retry)) co_return pending;
  const std::string id = id_of(*asked);
  std::optional<std::string> recorded;
  if (log_->has_key(id)) {
    recorded = id;
  } else if (const auto unclaimed = unclaimed_.extract(asked->fingerprint)) {
    recorded = unclaimed.mapped();
  } else if (const auto same = recorded_.find(asked->fingerprint); is_retry && same != recorded_.end()) {
    recorded = same->second.back();
  }
  if (recorded) asked->is_recorded = co_await recall(*log_, *recorded, *asked);
  if (asked->is_recorded) {
    asked->request["id"] = *recorded;
    co_return asked;
  }

  if (const std::optional<Error> refusal = find_refusal(*asked)) {
    asked->answer_with(413, *refusal);
    asked->is_recorded = true;
    co_return asked;
  }
  if (const auto earlier = earlier_.find(asked->fingerprint); earlier != earlier_.end()) {
    size_t place = recorded_.contains(asked->fingerprint) ? recorded_.at(asked->fingerprint).size() : 0;
    for (const auto& [other_id, other] : pending_) place += other->fingerprint == asked->fingerprint ? 1 : 0;
    if (place < earlier->second.size()) co_await recall(*earlier_log_, earlier->second[place], *asked);
  }
  asked->is_withdrawn = has_ended_;
  if (has_ended_) co_return asked;
  pending_[id] = asked;
  if (!asked->is_answered) partners_.switchboard->ask(asked);
  shop_.services.loop.spawn(record(shared_from_this(), asked));
  co_return asked;
}

// On a full disk the reply waits, since a trainer can't learn from one that is not on record.
Task<> Conversation::record(std::shared_ptr<Conversation> self, Call call) {
  while (!call->is_answered && !call->is_withdrawn) co_await call->changed.wait();
  while (!call->is_recorded && !call->is_withdrawn) {
    try {
      const journal::Entry entry = entry_of(*call);
      co_await self->log_->add(entry.operation, *entry.outcome);
      call->is_recorded = true;
      self->recorded_[call->fingerprint].push_back(id_of(*call));
      if (call->listeners == 0) self->unclaimed_.emplace(call->fingerprint, id_of(*call));
    } catch (const std::exception&) {
      const Error error = current_error();
      if (error.code() == Code::limit_exceeded) {
        call->answer_with(413, error.within("this rollout has made too many model calls"));
        call->is_recorded = true;
      } else if (!std::exchange(call->was_interrupted, true)) {
        spdlog::warn("a model's reply waits to be recorded: {}", error.what());
      }
    }
    if (!call->is_recorded) co_await self->shop_.is_stopping.wait(std::chrono::seconds(1));
  }
  call->duration = call->age();
  if (self->last_.id == id_of(*call)) self->last_.was_held_up = call->was_held_up();
  self->pending_.erase(id_of(*call));
  pulse(call->changed);
}

Task<bool> Conversation::deliver(async::Stream& gateway, ModelCall& call,
                                 std::optional<Stillness::Wait>& wait) const {
  const Listener listener(gateway, call);
  std::optional<int64_t> offer;  // Whose reply has begun to go out.
  for (size_t sent = 0; !listener.has_gone && !call.is_withdrawn;) {
    if (offer && (offer != call.offers || call.head.empty())) break;
    const bool is_last = call.is_recorded;
    if (!is_last && (!is_live_ || call.is_answered || call.reply.size() == sent)) {
      co_await call.changed.wait();
      continue;
    }
    json::object head = call.head;
    head["live"] = !is_last;
    const std::string text = json::serialize(head);
    const std::string piece = call.reply.substr(sent);
    net::Batch batch;
    if (!std::exchange(offer, call.offers)) batch.add(net::RelayMessage::Kind::head, 0, text);
    batch.add(net::RelayMessage::Kind::data, 0, piece);
    if (is_last) batch.add(net::RelayMessage::Kind::end, 0, {});
    const bool is_sent = co_await batch.send(gateway);
    wait.reset();
    if (is_last || !is_sent) co_return is_sent;
    sent += piece.size();
  }
  co_return false;
}

Task<> Conversation::serve(async::Stream& gateway, const json::object& request, std::string body,
                           bool is_workers) {
  const auto self = shared_from_this();
  std::optional<Stillness::Wait> wait(std::in_place, partners_.stillness,
                                      field_or<std::string>(request, "sandbox", {}));
  co_await load();
  const auto asked = std::make_shared<ModelCall>();
  asked->request = request;
  asked->request.insert(
      {{"rollout", name_}, {"labels", labels_}, {"caller", is_workers ? "worker" : "sandbox"}});
  asked->asked_at = async::Clock::now() - async::from_seconds(field_or(request, "waited", 0.0));
  asked->was_interrupted = field_or(request, "waited", 0.0) > 0;
  Sha256 hash;
  for (const char* const name : {"caller", "method", "path"})
    hash.add(json::serialize(asked->request.at(name)));
  asked->fingerprint = to_hex(hash.add(body).finish().substr(0, 16));
  asked->body = std::move(body);

  const Call call = co_await find_or_ask(asked, says_it_is_a_retry(request));
  const std::string id = id_of(*call);
  last_ = {id, field_or<std::string>(request, "sandbox", {}), unix_now()};
  const bool is_delivered = co_await deliver(gateway, *call, wait);
  if (last_.id == id)
    last_ = {id, last_.sandbox, last_.at, is_delivered ? status_of(*call) : 0, call->was_held_up()};
}

}  // namespace dsec::rollout
