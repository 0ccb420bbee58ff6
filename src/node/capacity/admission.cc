#include "node/capacity/admission.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/units.h"

namespace dsec::node {
namespace {

using namespace std::chrono_literals;
using async::Clock;

constexpr size_t kMostWaiting = 16384;
constexpr uint64_t kLeastClaim = kMiB / 2;
constexpr uint64_t kStrangersClaim = 64 * kMiB;  // About a Python with its test runner.
constexpr auto kLongestCatchUp = 200ms;          // Of a trickle, between two updates.

}  // namespace

struct Admission::Waiter {
  const std::string& job;
  uint64_t memory_limit;
  bool is_grader;
  async::Event decided;
  std::unique_ptr<Pass> pass;
};

Admission::Pass::~Pass() {
  admission_.drop_claim(claim_);
  if (is_grader_) --admission_.live_graders_;
  is_starting_ ? note_started() : admission_.let_in();
}

void Admission::Pass::note_started() {
  is_starting_ = false;
  ++admission_.free_places_;
  admission_.let_in();
}

Admission::Admission(size_t at_once, size_t trickle_a_second)
    : free_places_(at_once), trickle_gap_(async::from_seconds(1.0 / static_cast<double>(trickle_a_second))) {}

async::Task<std::unique_ptr<Admission::Pass>> Admission::enter(const std::string& job, uint64_t memory_limit,
                                                               bool is_grader,
                                                               async::Cancellation& cancellation) {
  FairQueue<Waiter*>& queue = is_grader ? graders_ : queue_;
  if (queue.size() == kMostWaiting)
    throw Error(Code::overloaded, fmt::format("{} sandboxes are already waiting to start", kMostWaiting));
  Waiter waiter{job, memory_limit, is_grader};
  const auto place = queue.push(job, &waiter);
  const async::Cancellation::Hook hook(cancellation, [&] {
    if (!waiter.decided.is_set()) queue.erase(job, place);
    waiter.decided.set();
  });
  let_in();
  co_await waiter.decided.wait();
  co_return std::move(waiter.pass);
}

void Admission::update(Conditions conditions) {
  if (std::string why = has_waiters() ? hindrance() : ""; !why.empty()) {
    last_hindrance_ = std::move(why);
    hindered_at_ = Clock::now();
  }
  conditions_ = std::move(conditions);
  let_in();
}

void Admission::let_in() {
  const Clock::time_point now = Clock::now();
  while (!claims_.empty() && claims_.begin()->second.until <= now) drop_claim(claims_.begin()->first);
  while (!graders_.empty() && free_places_ > 0 && (live_graders_ == 0 || !lacks_memory()))
    admit(*graders_.pop());
  while (!queue_.empty() && free_places_ > 0 && !lacks_memory()) {
    if (!conditions_.strain.empty()) {
      if (now < trickles_at_) return;
      trickles_at_ = std::max<Clock::time_point>(trickles_at_, now - kLongestCatchUp) + trickle_gap_;
    }
    admit(*queue_.pop());
  }
}

void Admission::admit(Waiter& waiter) {
  const auto habit = habits_.find(waiter.job);
  const uint64_t usual = habit == habits_.end() ? kStrangersClaim : std::max(habit->second, kLeastClaim);
  const auto bytes = static_cast<int64_t>(std::min(usual, waiter.memory_limit));
  claims_.emplace(++claims_made_, Claim{Clock::now() + kYouth, bytes});
  claimed_ += bytes;
  --free_places_;
  waiter.pass = std::make_unique<Pass>(*this, claims_made_, waiter.is_grader);
  if (waiter.is_grader) ++live_graders_;
  waiter.decided.set();
}

void Admission::drop_claim(uint64_t number) {
  if (const auto claim = claims_.extract(number)) claimed_ -= claim.mapped().bytes;
}

std::string Admission::last_hindrance(Clock::time_point since) const {
  return hindered_at_ >= since ? last_hindrance_ : "";
}

std::string Admission::hindrance() const {
  return lacks_memory() ? conditions_.memory_bound + " has no memory to spare" : conditions_.strain;
}

}  // namespace dsec::node
