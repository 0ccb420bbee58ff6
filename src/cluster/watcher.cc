#include "cluster/watcher.h"

#include <spdlog/spdlog.h>

#include <boost/json/serialize.hpp>

#include "base/text.h"
#include "cluster/slots.h"

namespace dsec::cluster {
namespace {

using async::Clock;
using async::Task;
using namespace std::chrono_literals;

constexpr async::Duration kBetweenRounds = 500ms;
constexpr async::Duration kLeastBetweenRounds = 5ms;
constexpr async::Duration kLeastForEachNode = 250us;  // So that rounds take a fraction of the gateway's time.
constexpr async::Duration kLongestRound = 500ms;
constexpr async::Duration kLongestDelay = 2s;     // After which a node gets no new work.
constexpr async::Duration kLongestSilence = 10s;  // After which its calls are cut.
constexpr async::Duration kBetweenPollsOfLost = 5s;

}  // namespace

Watcher::Ticket::Ticket(Watcher& watcher, std::shared_ptr<Peer> peer, std::shared_ptr<Claim> claim)
    : watcher_(watcher), peer_(std::move(peer)), number_(++watcher.last_ticket_) {
  peer_->unreported.emplace_hint(peer_->unreported.end(), number_, std::move(claim));
}

Watcher::Ticket::~Ticket() {
  const auto found = watcher_.watched_.find(peer_->member.id);
  if (found != watcher_.watched_.end() && peer_->unreported.contains(number_))
    found->second->finished.push_back(number_);
}

std::shared_ptr<Claim> Watcher::Ticket::withdraw() {
  const auto entry = peer_->unreported.extract(number_);
  return entry ? entry.mapped() : nullptr;
}

Watcher::Watcher(async::Loop& loop, Roster& roster, Links& links, Placement& placement, Quotas* quotas,
                 double lost_after)
    : loop_(loop),
      roster_(roster),
      links_(links),
      placement_(placement),
      quotas_(quotas),
      lost_after_(async::from_seconds(lost_after)),
      id_(random_hex(8)),
      subscription_(roster.subscribe([this] { follow_roster(); })) {
  follow_roster();
}

void Watcher::follow_roster() {
  std::erase_if(watched_, [this](const auto& item) {
    if (roster_.find(item.first) != nullptr) return false;
    if (quotas_ != nullptr) quotas_->forget(item.first);
    return true;
  });
  peers_.clear();
  for (const auto& [id, member] : roster_.members()) {
    std::shared_ptr<Watched>& watched = watched_[id];
    if (!watched) watched = std::make_shared<Watched>(std::make_shared<Peer>());
    Peer& peer = *watched->peer;
    if (member.is_present() && member.announced != peer.member.announced) is_wanted_.set();
    peer.member = member;
    peer.hash = stable_hash(id);
    peer.link = links_.to(member);
    peers_.push_back(watched->peer);
    judge(*watched);
  }
}

// Whether it is lost is for etcd to say, which sees it as all gateways do.
void Watcher::judge(Watched& watched) {
  Peer& peer = *watched.peer;
  const Clock::time_point now = Clock::now();
  if (watched.is_asked && now > watched.asked_at + kLongestDelay) peer.is_heard = false;
  const bool has_lapsed =
      !peer.member.is_present() || (!roster_.is_current() && now > watched.heard_at + lost_after_);
  const bool was_tried = watched.asked_at != Clock::time_point();
  const bool was_lost = std::exchange(peer.is_lost, !peer.is_heard && has_lapsed && was_tried);
  if (!peer.is_lost || was_lost) return;
  if (peer.has_reported)
    spdlog::warn("the node {} is lost, with {} sandboxes", peer.member.id, peer.report.sandboxes);
  peer.unreported.clear();
  if (quotas_ != nullptr) quotas_->forget(peer.member.id);
}

void Watcher::take(Watched& watched, Report report, const std::vector<uint64_t>& finished) {
  Peer& peer = *watched.peer;
  for (const auto* const tickets : {&finished, &std::as_const(report.tickets)}) {
    for (const uint64_t ticket : *tickets) {
      const auto entry = peer.unreported.extract(ticket);
      if (entry && entry.mapped()) reported_.emplace_back(entry.mapped())->note_reported();
    }
  }
  placement_.note_images(peer, report.images);
  peer.report = std::move(report);
  if (quotas_ != nullptr) quotas_->take_report(peer);
  if (!peer.is_heard && peer.has_reported) spdlog::info("the node {} answers again", peer.member.id);
  peer.has_reported = peer.is_heard = true;
  peer.link->is_silent = false;
  watched.heard_at = Clock::now();
}

Task<> Watcher::poll(std::shared_ptr<Watched> watched, Question question, uint64_t round) {
  Peer& peer = *watched->peer;
  const std::shared_ptr<Link> link = peer.link;
  const std::vector<uint64_t> finished = std::exchange(watched->finished, {});
  try {
    const Answer answer = co_await ask(link, question);
    if (find(peer.member.id) == watched->peer) take(*watched, decode_report(answer.object()), finished);
  } catch (const std::exception& error) {
    watched->finished.insert(watched->finished.end(), finished.begin(), finished.end());
    if (std::exchange(peer.is_heard, false) && !is_stopped_) spdlog::warn("{}", error.what());
    // A node that is restarting refuses connections at once, and calls may find it back before a poll does.
    const bool is_silent = Clock::now() > watched->asked_at + kLongestDelay / 2 &&
                           Clock::now() >= watched->heard_at + question.patience;
    if (!std::exchange(link->is_silent, is_silent) && is_silent)
      spdlog::warn("cutting the calls to the node {}, which does not answer", peer.member.id);
    if (is_silent) link->cut();
  }
  watched->is_asked = false;
  judge(*watched);
  --polls_;
  if (round == rounds_begun_) --awaited_polls_;
  if (awaited_polls_ == 0) has_reply_.set();
}

Task<> Watcher::go_round() {
  const Clock::time_point began = Clock::now();
  const std::vector<std::shared_ptr<Claim>> seen_by_all = std::exchange(reported_, {});
  ++rounds_begun_;
  awaited_polls_ = 0;
  if (quotas_ != nullptr) quotas_->begin_round();
  for (const auto& [id, watched] : watched_) {
    judge(*watched);
    const Peer& peer = *watched->peer;
    const bool is_resting = peer.is_lost && began < watched->asked_at + kBetweenPollsOfLost;
    if (watched->is_asked || is_resting) continue;
    Poll wish{peer.report.images_number};
    if (quotas_ != nullptr) wish.elsewhere = quotas_->in_use_beside(id);
    Question question{.target = "/link/poll",
                      .body = boost::json::serialize(encode(wish)),
                      .errand = {.gateway = id_},
                      .patience = std::clamp(lost_after_ / 2, kLongestDelay, kLongestSilence),
                      .is_probe = true};
    const bool is_awaited = !peer.link->is_silent && !peer.is_lost;
    watched->is_asked = true;
    watched->asked_at = began;
    ++polls_;
    if (is_awaited) ++awaited_polls_;
    loop_.spawn(poll(watched, std::move(question), is_awaited ? rounds_begun_ : 0));
  }
  has_reply_.clear();
  if (awaited_polls_ > 0) co_await has_reply_.wait(kLongestRound);
}

Task<> Watcher::run() {
  while (!is_stopped_) {
    is_wanted_.clear();
    const Clock::time_point began = Clock::now();
    co_await go_round();
    ++rounds_over_;
    is_round_over_.set();
    is_round_over_.clear();
    co_await is_wanted_.wait(kBetweenRounds);
    const async::Duration least = std::max(kLeastBetweenRounds, kLeastForEachNode * std::ssize(peers_));
    co_await async::sleep_for(began + least - Clock::now());
  }
  is_round_over_.set();
  while (polls_ > 0) co_await async::sleep_for(kLeastBetweenRounds);
  for (const auto& peer : peers_) peer->link->is_silent = false;  // Nobody would tell when that is over.
}

void Watcher::stop() {
  is_stopped_ = true;
  is_wanted_.set();
}

Task<> Watcher::refresh() {
  for (const uint64_t wanted = rounds_begun_ + 1; rounds_over_ < wanted;) {
    if (is_stopped_) throw Error(Code::unavailable, "this member of the cluster is stopping");
    if (rounds_begun_ < wanted) is_wanted_.set();
    co_await is_round_over_.wait();
  }
}

std::shared_ptr<Peer> Watcher::find(std::string_view node) const {
  const auto found = watched_.find(node);
  return found == watched_.end() ? nullptr : found->second->peer;
}

}  // namespace dsec::cluster
