#include "fncall/pools.h"

#include <fmt/ranges.h>
#include <spdlog/spdlog.h>

#include <algorithm>

#include "node/layer_blame.h"

namespace dsec::fncall {
namespace {

using async::Clock;
using async::Task;

constexpr async::Duration kIdleCheck = std::chrono::seconds(5);
constexpr async::Duration kDrainPatience = std::chrono::seconds(2);
constexpr uint64_t kUsesBeforeSpare = 3;  // Many images are hardly used again.
constexpr int kLastLaneStaysLonger = 10;

// A language's variables are in its warmth, so equal keys mean lanes that can stand in for each other.
std::string key_of(const backend::LaneSpec& spec) {
  std::string key = fmt::format("{} {}", spec.images->images.front().digest, spec.has_gpu);
  if (spec.warmth)
    key += fmt::format("{} {} {}", spec.warmth->program.argv, spec.warmth->program.env, spec.warmth->imports);
  return key;
}

}  // namespace

struct Pools::Waiter {
  async::Event decided;
  Loan loan;
  std::optional<Error> error;
};

struct Pools::Pool {
  std::string key;
  backend::LaneSpec spec;
  std::string why_cold;  // Of its newest lane. The next tries again, since the cause may pass.
  std::list<Berth> berths;
  std::list<Berth*> ready;  // The longest idle first.
  size_t coming = 0;        // That are being prepared.
  std::list<Waiter*> waiters;
  uint64_t uses = 0;

  void fail_first_waiter(const Error& error) {
    if (waiters.empty()) return;
    waiters.front()->error = error;
    waiters.front()->decided.set();
    waiters.pop_front();
  }

  void lend_out() {
    for (; !waiters.empty() && !ready.empty(); waiters.pop_front(), ready.pop_back()) {
      waiters.front()->loan = Loan(ready.back());
      waiters.front()->decided.set();
    }
  }
};

Pools::Pools(node::Services& services, size_t most_lanes, async::Duration idle_time)
    : services_(services), most_lanes_(most_lanes), idle_time_(idle_time) {}

Pools::~Pools() = default;

Task<Pools::Loan> Pools::borrow(const backend::LaneSpec& spec, async::Cancellation& cancellation) {
  if (is_closed_) throw Error(Code::unavailable, "the node is stopping");
  const auto [place, is_new] = pools_.try_emplace(key_of(spec));
  if (is_new) place->second = std::make_unique<Pool>(Pool{place->first, spec});
  Pool& pool = *place->second;
  Waiter waiter;
  pool.waiters.push_back(&waiter);
  pool.lend_out();
  replenish(pool, ++pool.uses > kUsesBeforeSpare ? 1 : 0);
  // A pool with a waiter has a lane, and so stays.
  const async::Cancellation::Hook hook(cancellation, [&] {
    if (!waiter.decided.is_set()) pool.waiters.remove(&waiter);
    waiter.decided.set();
  });
  co_await waiter.decided.wait();
  if (waiter.error) throw Error(*waiter.error);
  co_return std::move(waiter.loan);
}

void Pools::replenish(Pool& pool, size_t spares) {
  while (!is_closed_ && pool.ready.size() + pool.coming < pool.waiters.size() + spares) {
    if (lanes_ >= most_lanes_) retire_longest_idle();
    try {
      std::unique_ptr<backend::Lane> lane = services_.backend.make_lane(pool.spec);
      Berth& berth = pool.berths.emplace_back();
      berth.lane = std::move(lane);
      ++lanes_;
      ++pool.coming;
      services_.loop.spawn(serve(pool, berth));
    } catch (const std::exception&) {
      if (pool.waiters.size() <= pool.coming) break;
      pool.fail_first_waiter(current_error());
    }
  }
  if (pool.berths.empty()) pools_.erase(std::string(pool.key));
}

void Pools::retire(Pool& pool, Berth& berth) {
  berth.is_retired = true;
  if (pool.ready.remove(&berth) > 0) berth.is_back.set();
}

void Pools::retire_longest_idle() {
  Pool* found = nullptr;
  for (const auto& [key, pool] : pools_) {
    if (pool->ready.empty()) continue;
    if (found == nullptr || pool->ready.front()->ready_since < found->ready.front()->ready_since)
      found = pool.get();
  }
  if (found != nullptr) retire(*found, *found->ready.front());
}

Task<> Pools::serve(Pool& pool, Berth& berth) {
  for (bool is_new = true;; is_new = false) {
    const bool is_ready = co_await prepare(pool, berth, is_new);
    --pool.coming;
    if (!is_ready || berth.is_retired) break;
    co_await await_use(pool, berth);
    if (berth.is_retired) break;
    ++pool.coming;
  }
  berth.is_retired = true;
  replenish(pool, 0);
  std::unique_ptr<backend::Lane> lane = std::move(berth.lane);
  co_await berth.thread.run([&] { lane.reset(); });
  pool.berths.remove_if([&](const Berth& each) { return &each == &berth; });
  --lanes_;
  replenish(pool, 0);
  lane_has_ended_.set();
}

// A lane that has served before is only replaced, since the next may well work.
Task<bool> Pools::prepare(Pool& pool, Berth& berth, bool is_new) {
  std::optional<Error> failure;
  try {
    co_await berth.thread.run([&] { berth.lane->prepare(); });
  } catch (const std::exception&) {
    failure = current_error();
  }
  try {
    // An import that could not be read looks like one that is missing.
    if (is_new) node::LayerBlame(berth.lane->reliance(), false).check_since({});
  } catch (const Error& error) {
    failure = error;
  }
  if (failure && is_new) pool.fail_first_waiter(*failure);
  if (failure) co_return false;
  if (!is_new) co_return true;
  const std::string& why_cold = berth.lane->why_cold();
  if (!why_cold.empty() && why_cold != pool.why_cold) {
    spdlog::warn("calls on {} start Python anew, since it can't be kept warm: {}",
                 pool.spec.images->images.front().name, why_cold);
  }
  pool.why_cold = why_cold;
  berth.is_warm = pool.spec.warmth && why_cold.empty();
  co_return true;
}

Task<> Pools::await_use(Pool& pool, Berth& berth) {
  berth.is_back.clear();
  berth.ready_since = Clock::now();
  pool.ready.push_back(&berth);
  pool.lend_out();
  for (;;) {
    const bool is_back = co_await berth.is_back.wait(std::min(kIdleCheck, idle_time_));
    if (is_back) co_return;
    if (std::ranges::count(pool.ready, &berth) == 0) continue;
    const int factor = pool.ready.size() == 1 ? kLastLaneStaysLonger : 1;
    if (Clock::now() - berth.ready_since >= factor * idle_time_ || services_.monitor.is_short_of_memory())
      retire(pool, berth);
  }
}

Task<> Pools::drain(std::string digest) {
  for (const auto& [key, pool] : pools_) {
    if (!key.starts_with(digest)) continue;
    for (Berth& berth : pool->berths) retire(*pool, berth);
  }
  const auto has_retired = [](const auto& pool) {
    return std::ranges::any_of(pool.second->berths, &Berth::is_retired);
  };
  // One that is running a program ends after that, and is not worth a long wait.
  const auto deadline = Clock::now() + kDrainPatience;
  while (std::ranges::any_of(pools_, has_retired) && Clock::now() < deadline) {
    lane_has_ended_.clear();
    co_await lane_has_ended_.wait(deadline - Clock::now());
  }
}

void Pools::close() {
  is_closed_ = true;
  for (const auto& [key, pool] : pools_) {
    while (!pool->waiters.empty()) pool->fail_first_waiter({Code::unavailable, "the node is stopping"});
    for (Berth& berth : pool->berths) {
      retire(*pool, berth);
      if (berth.lane) berth.lane->interrupt(true);
    }
  }
}

std::vector<Pools::Report> Pools::report() const {
  std::vector<Report> reports;
  reports.reserve(pools_.size());
  for (const auto& [key, pool] : pools_) {
    const backend::LaneSpec& spec = pool->spec;
    const image::Image& image = spec.images->images.front();
    reports.push_back({.image = image.name.empty() ? image.digest : image.name,
                       .imports = spec.warmth ? spec.warmth->imports : std::vector<std::string>(),
                       .is_warm = spec.warmth && pool->why_cold.empty(),
                       .has_gpu = spec.has_gpu,
                       .why_cold = pool->why_cold,
                       .lanes = pool->berths.size(),
                       .ready = pool->ready.size()});
  }
  return reports;
}

}  // namespace dsec::fncall
