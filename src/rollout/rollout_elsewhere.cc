// The part of Rollout that, on its job's lead, finds it a node and follows it there.

#include <spdlog/spdlog.h>

#include "base/text.h"
#include "codec/json.h"
#include "rollout/job.h"

namespace dsec::rollout {
namespace {

using async::Task;
using namespace std::chrono_literals;

constexpr auto kPlanningPatience = 5min;
constexpr auto kUntilLeadCalls = 15s;
constexpr auto kUntilReported = 1500ms;  // From a sandbox's start until every node's ledger has it.

Task<> hold_until_reported(Workshop& shop, iam::Ledger::Charge room) {
  co_await shop.is_stopping.wait(kUntilReported);
  room.reset();
}

}  // namespace

// Quotas are waited for here, in one line, or each node would fill them alone.
Task<> Rollout::choose_node() {
  const async::Turnstile::Place turn = co_await job_.placements.enter(cancellation_);
  co_await job_.wait_while_paused(cancellation_);
  std::vector<node::Creation> creations;
  iam::Amounts need{};
  for (const boost::json::object* const arguments :
       {&record_.spec.sandbox, record_.spec.worker ? &*record_.spec.worker : nullptr}) {
    if (arguments == nullptr || cancellation_.is_requested()) continue;
    node::Creation creation = co_await shop_.hands->plan(record_, *arguments);
    iam::add(need, shop_.node.need_for(creation));
    creations.push_back(std::move(creation));
  }
  if (cancellation_.is_requested()) co_return;
  const iam::Ledger::Account account{creations.at(0).owner, record_.job.job};
  iam::Ledger& ledger = shop_.services.iam.ledger();
  const bool has_quota = ledger.quota_of(account.owner) != iam::kNoQuota;
  if (has_quota && !ledger.has_counted_elsewhere())
    throw Error(Code::overloaded, "no gateway has said yet what the other nodes hold");
  iam::Ledger::Charge room = co_await ledger.await_room(account, need, cancellation_);
  if (cancellation_.is_requested()) co_return;
  Elsewhere::Berth berth = co_await shop_.elsewhere->place(creations);
  if (has_quota || berth.node.empty()) room_ = std::move(room);
  ticket_ = std::move(berth.ticket);
  record_.node = berth.node;
}

Task<> Rollout::find_node() {
  for (const auto deadline = async::Clock::now() + kPlanningPatience; record_.node == kUnplaced;) {
    try {
      if (!record_.ending && !is_let_go()) co_await choose_node();
    } catch (const Error& error) {
      const bool may_pass =
          error.code() == Code::overloaded || (error.retryable() && async::Clock::now() < deadline);
      if (!may_pass && !record_.ending) record_.ending = Ending::failure(error);
    }
    if (is_let_go()) co_return;
    if (record_.ending) record_.node.clear();
    if (record_.node == kUnplaced) co_await shop_.is_stopping.wait(500ms);
  }
}

Task<> Rollout::follow_posting() {
  const std::shared_ptr<Outpost> outpost = job_.outpost_at(record_.node);
  Posting& posting = posting_.emplace(record_);
  outpost->post(posting);
  const async::Cancellation::Hook hook(cancellation_, [&] {
    if (!is_let_go()) outpost->post(posting);
    posting.changed.set();
  });
  while (!is_let_go() &&
         (posting.state == Posting::State::queued || posting.state == Posting::State::running)) {
    co_await posting.changed.wait();
    posting.changed.clear();
    if (posting.state == Posting::State::queued) continue;
    ticket_.reset();
    if (room_ && posting.state == Posting::State::running)
      shop_.services.loop.spawn(hold_until_reported(shop_, std::move(room_)));
    room_.reset();
  }
  outpost->unpost(posting);
}

// The node may have stored it just before it was lost.
Task<bool> Rollout::is_result_stored() {
  const std::vector<std::string> tags{Results::tag_of(record_.spec.name)};
  const auto found = co_await shop_.results.get(record_.job, tags);
  co_return found.at(0) && codec::field_or<std::string>(*found[0], "fingerprint", {}) == record_.fingerprint;
}

// A node that was given up for lost may come back with an attempt that another has replaced. The copy in the
// store names the one that counts, and goes once there is a result.
Task<bool> Rollout::may_publish() {
  if (!shop_.backlog) co_return true;
  const std::optional<Record> copy = co_await shop_.backlog->find(record_);
  if (!copy) {
    const bool is_stored = co_await is_result_stored();
    // It may have been acknowledged. Then the job's lead has this one dropped as soon as it is in reach.
    for (auto left = kUntilLeadCalls; !is_stored && !is_let_go() && left > 0s; --left)
      co_await shop_.is_stopping.wait(1s);
    co_return !is_stored;
  }
  if (record_.id == (job_.is_lead() ? copy->id : Posting{*copy}.id())) co_return true;
  job_.is_lead() ? job_.resign_later() : drop();
  co_return false;
}

Task<> Rollout::renew_copy() {
  const std::optional<Record> copy = co_await shop_.backlog.value().find(record_);
  if (copy && copy->id != record_.id) co_return job_.resign_later();
  if (copy && copy->attempt != record_.attempt) co_await shop_.backlog.value().add({&record_, 1});
}

Task<> Rollout::run_elsewhere() {
  while (!record_.node.empty() && !is_let_go()) {
    if (!posting_) {
      if (record_.attempt > 1) co_await renew_copy();
      co_await find_node();
      if (is_let_go()) co_return;
      co_await store();
      if (record_.node.empty()) break;
      co_await follow_posting();
      if (is_let_go()) co_return;
    }
    has_run_elsewhere_ = posting_->state == Posting::State::finished;
    if (!has_run_elsewhere_) has_run_elsewhere_ = co_await is_result_stored();
    if (has_run_elsewhere_) co_return co_await retire();

    const Error loss(Code::sandbox_lost, "the node " + record_.node + " was lost with this rollout");
    const bool may_have_run = posting_->sandbox || record_.is_resumed;
    if (!record_.ending && may_have_run && record_.attempt > record_.spec.restarts)
      record_.ending = Ending::failure(loss);
    if (!record_.ending) {
      spdlog::info("the rollout {} begins again: {}", quote(record_.spec.name), loss.what());
      ++record_.attempt;
    }
    record_.node = kUnplaced;
    posting_.reset();
    conversation_->log()->close();
    conversation_->close_earlier_log();
    conversation_ = std::make_shared<Conversation>(shop_, job_.partners(), record_, true);
  }
}

}  // namespace dsec::rollout
