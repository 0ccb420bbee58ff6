#include "gateway/creations.h"

#include <set>

#include "api/body.h"
#include "api/guard.h"
#include "api/messages.h"
#include "api/mismatch.h"
#include "api/wishes.h"
#include "gateway/bindings.h"
#include "gateway/burst.h"
#include "gateway/relay.h"
#include "node/needs.h"

namespace dsec::gateway {
namespace {

using async::Task;
using cluster::Peer;
using cluster::Placement;
using Terms = cluster::Errand::Terms;

constexpr size_t kMostOffers = 3;  // Then it waits on the node that seems best.
constexpr size_t kMostTries = 12;
constexpr int64_t kSmallJobsSandboxes = 32;

// Sandboxes with names may come to need each other. While their job is small, that is worth more than
// balance.
std::string node_for_named(const Hub& hub, const std::string& project, const node::SandboxSpec& spec) {
  if (!spec.job || !spec.labels.contains("name")) return {};
  const auto jobs = hub.quotas.ledger().usage_within(project).jobs;
  const auto found = jobs.find({project, *spec.job});
  if (found != jobs.end() && found->second[iam::kSandboxes] >= kSmallJobsSandboxes) return {};
  return std::string(hub.homes.home_of(cluster::slot_of(cluster::digest_of_job(project, *spec.job))));
}

class Placing {
 public:
  explicit Placing(Visit& visit) : visit_(visit), hub_(visit.hub) {}

  Task<> run() {
    plan();
    if (api::names_a_sandbox(spec_)) {
      beside_ = co_await api::find_node_of_named(hub_.loop, hub_.watcher, account_.owner.project, spec_);
    }
    for (size_t tries = 0; tries < kMostTries; ++tries) {
      const std::shared_ptr<Peer> peer = co_await find_node();
      const bool is_answered = co_await offer_to(peer);
      if (is_answered) co_return;
    }
    throw Error(last_refusal_.value());
  }

  bool may_have_begun() const { return may_have_begun_; }
  bool has_key() const { return binder_.has_value(); }

 private:
  // In the order of a node's own checks, and in its words.
  void plan() {
    iam::Caller& caller = visit_.caller;
    node::Creation creation = api::parse_sandbox_request(visit_.question.body);
    spec_ = std::move(creation.spec);
    spec_.job = caller.job_for(spec_.job);
    const iam::Place place{caller.project(), spec_.job};
    caller.require(iam::Right::sandbox_create, place);
    api::require_right_to(spec_.network_rules, caller, place);
    validate(spec_);
    if (creation.key) {
      node::validate_key(*creation.key);
      binder_.emplace(hub_, node::digest_of_key(caller.project(), {}, *creation.key));
    }
    account_ = {caller.as_owner(), spec_.job};
    wish_ = api::wish_for(caller.project(), spec_);
    wish_.preferred = node_for_named(hub_, caller.project(), spec_);
  }

  iam::Amounts need() const {
    node::Record record{.spec = spec_};
    node::bound_cores(record.spec.cpu_cores_limit, account_.owner, hub_.quotas.ledger());
    int64_t sharers = 1;
    for (const auto& peer : spec_.gpu ? hub_.watcher.peers() : cluster::Peers())
      sharers = std::max(sharers, peer->member.gpu_sharers);
    return node::need_of(record, sharers);
  }

  // A quota is called full only by reports from after the call, so room that was freed before it is found.
  Task<> claim_room() {
    if (claim_ || !hub_.quotas.binds(account_.owner)) co_return;
    for (bool is_fresh = false;; is_fresh = true) {
      const iam::Amounts amounts = need();
      const std::optional<Error> refusal = hub_.quotas.ledger().find_refusal(account_.owner, amounts);
      if (refusal && is_fresh) throw Error(*refusal);
      if (!refusal && hub_.quotas.is_within_share(account_.owner, amounts, hub_.roster.gateways())) {
        claim_ = std::make_shared<cluster::Claim>(hub_.quotas, account_, amounts);
        co_return;
      }
      co_await hub_.watcher.refresh();
      if (visit_.exchange.hangup().is_requested()) throw async::client_hung_up();
    }
  }

  // Those that are only full are the last resort.
  Peer* choose_in(std::vector<Peer*> peers) {
    std::erase_if(peers, [&](const Peer* peer) { return shunned_.contains(peer->member.id); });
    std::vector<Peer*> untried = peers;
    std::erase_if(untried, [&](const Peer* peer) { return full_.contains(peer->member.id); });
    const bool has_no_choice = peers.size() == 1 || untried.empty() || full_.size() >= kMostOffers;
    terms_ = has_no_choice ? Terms::order : Terms::offer;
    return hub_.placement.choose(untried.empty() ? peers : untried, wish_);
  }

  Task<Peer*> choose_now() {
    Placement::Field main = Placement::survey(hub_.watcher.peers(), wish_, false);
    const bool has_alternative = !main.peers.empty();
    const auto burst_field = [&] {
      std::vector<Peer*> peers = Placement::survey(hub_.watcher.peers(), wish_, true).peers;
      std::erase_if(peers, [&](const Peer* peer) {
        return shunned_.contains(peer->member.id) ||
               (has_alternative && (peer->use() >= 1 || full_.contains(peer->member.id)));
      });
      return peers;
    };
    if (100 * main.use >= static_cast<double>(hub_.settings.burst_above) && !burst_field().empty()) {
      const std::vector<std::string> images = spec_.images();
      const bool has_images = co_await hub_.burst.has_images(hub_, account_.owner.project, images);
      lacks_images_ = !has_images;
      terms_ = has_alternative ? Terms::offer : Terms::order;
      if (Peer* const peer = has_images ? hub_.placement.choose(burst_field(), wish_) : nullptr)
        co_return peer;
      main = Placement::survey(hub_.watcher.peers(), wish_, false);
    }
    co_return choose_in(std::move(main.peers));
  }

  Task<std::shared_ptr<Peer>> choose() {
    if (beside_) {
      terms_ = Terms::final;
      if (std::shared_ptr<Peer> peer = hub_.watcher.find(*beside_)) co_return peer;
    }
    for (int round = 0; round < 2; ++round) {
      if (round > 0) co_await hub_.watcher.refresh();
      const Peer* const peer = co_await choose_now();
      if (peer != nullptr) co_return hub_.watcher.find(peer->member.id);
      Placement::require_possible(hub_.watcher.peers(), wish_);
    }
    if (lacks_images_) {
      cluster::Wish in_main_pool = wish_;
      const bool may_be_there =
          in_main_pool.labels.emplace("pool", cluster::kMainPool).first->second == cluster::kMainPool;
      if (!may_be_there || !Placement::is_possible(hub_.watcher.peers(), in_main_pool)) {
        throw Error(
            Code::unsupported,
            "only the burst pool could hold this, and its store lacks the images; see `dsec cluster fill`");
      }
    }
    throw last_refusal_.value_or(
        Error(Code::unavailable, "every node that could hold this is draining or out of reach"));
  }

  // A key that has its sandbox gives that, whatever stands in the way of a new one.
  Task<std::shared_ptr<Peer>> find_node() {
    std::shared_ptr<Peer> peer;
    std::optional<Error> obstacle;
    try {
      co_await claim_room();
      peer = co_await choose();
    } catch (const Error& error) {
      if (!binder_) throw;
      obstacle = error;
    }
    // It counts from now, or all that wait for their homes would choose the same node.
    if (peer) ticket_.emplace(hub_.watcher, peer, std::move(claim_));
    if (peer) hub_.placement.note_images(*peer, wish_.images);
    if (!binder_) co_return peer;
    const std::string proposed = peer ? peer->member.id : "";
    try {
      co_await binder_->bind(proposed);
    } catch (const Error&) {
      if (ticket_) ticket_->withdraw();
      throw;
    }
    const cluster::Binding& binding = binder_->binding();
    if (binding.birth.empty()) throw Error(obstacle.value());
    binder_->sign(visit_.question.errand);
    if (binding.is_exclusive) co_return peer;

    may_have_begun_ = true;
    terms_ = Terms::final;
    withdraw();
    const std::string id = cluster::id_of(binding.birth, visit_.question.errand.digest);
    const std::shared_ptr<Peer> holder = hub_.watcher.find(hub_.roster.node_of(id));
    if (!holder)
      throw Error(Code::sandbox_lost, "that key made sandbox " + id + ", whose node has left the cluster");
    if (!obstacle) ticket_.emplace(hub_.watcher, holder, std::move(claim_));
    co_return holder;
  }

  void withdraw() {
    if (ticket_) claim_ = ticket_->withdraw();
    ticket_.reset();
  }

  // False if the node has done nothing with it.
  Task<bool> offer_to(const std::shared_ptr<Peer>& peer) {
    cluster::Errand& errand = visit_.question.errand;
    errand.ticket = ticket_ ? ticket_->number() : 0;
    errand.terms = terms_;
    std::string word;
    try {
      const std::optional<cluster::Answer> refusal = co_await relay(visit_, *peer);
      if (!refusal) co_return true;
      word = refusal->refusal;
      refusal->require_success();
    } catch (const cluster::LinkFailure& failure) {
      may_have_begun_ |= failure.was_sent;
      if (failure.was_sent || terms_ == Terms::final || visit_.exchange.hangup().is_requested())
        throw absence_of(*peer, "the sandbox of this request", failure);
      last_refusal_ = failure;
    } catch (const Error& error) {
      if (word.empty()) throw;
      last_refusal_ = error;
    }
    withdraw();
    if (binder_) binder_->give_back(word);
    if (word == cluster::kIsFull) {
      full_.insert(peer->member.id);
    } else if (word != cluster::kLacksFence && word != cluster::kHasOtherFence) {
      if (terms_ == Terms::final) throw Error(*last_refusal_);
      shunned_.insert(peer->member.id);
    }
    co_return false;
  }

  Visit& visit_;
  Hub& hub_;
  node::SandboxSpec spec_;
  iam::Ledger::Account account_;
  cluster::Wish wish_;
  std::optional<std::string> beside_;  // The node of a sandbox that its rules name.
  std::optional<Binder> binder_;
  std::shared_ptr<cluster::Claim> claim_;  // While no ticket has it.
  std::optional<cluster::Watcher::Ticket> ticket_;
  Terms terms_ = Terms::order;
  std::set<std::string> full_;
  std::set<std::string> shunned_;
  std::optional<Error> last_refusal_;
  bool lacks_images_ = false;
  bool may_have_begun_ = false;
};

}  // namespace

Task<> create_sandbox(Visit& visit) {
  api::require_known_query(visit.request(), "");
  visit.caller.require(iam::Right::sandbox_create, iam::Place::anywhere_in(visit.caller.project()));
  co_await visit.read_body(api::kMostJsonBytes);
  Placing placing(visit);
  try {
    co_await placing.run();
  } catch (const Error&) {
    if (placing.has_key() && !placing.may_have_begun()) visit.outcome = Visit::Outcome::unbegun;
    throw;
  }
}

}  // namespace dsec::gateway
