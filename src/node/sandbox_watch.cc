// The part of Sandbox that waits for its death, its deadline and its idle time.

#include "base/process.h"
#include "node/agent_call.h"
#include "node/sandbox.h"

namespace dsec::node {

using async::Clock;
using async::Task;

constexpr async::Duration kQuietCheckInterval = std::chrono::seconds(10);
constexpr uint64_t kLongestAgoUs = uint64_t{1} << 50;  // More would overflow the clock.
constexpr async::Duration kPingPatience = std::chrono::seconds(3);
constexpr async::Duration kLongestUnaskedWork = std::chrono::hours(24);

Sandbox::Activity::Activity(Sandbox& sandbox) : sandbox_(sandbox) {
  ++sandbox_.activities_;
  if (sandbox_.loud_activities_++ == 0) sandbox_.services_.monitor.note_calls(*sandbox_.vitals_, true);
  if (sandbox_.exit_ && !std::exchange(sandbox_.is_checking_, true))
    sandbox_.exit_->wake(async::Ready::to_read);
}

void Sandbox::Activity::quieten() {
  if (!std::exchange(is_quiet_, true) && --sandbox_.loud_activities_ == 0)
    sandbox_.services_.monitor.note_calls(*sandbox_.vitals_, false);
}

Sandbox::Activity::~Activity() {
  quieten();
  --sandbox_.activities_;
  sandbox_.last_active_ = sandbox_.last_call_ = Clock::now();
  sandbox_.end_if_spent();
}

// Calls don't move the timer. An idle sandbox wakes once for each idle time, and a busy one at each check.
Task<> Sandbox::watch() {
  exit_.emplace(services_.loop, instance_->exit_fd());
  vitals_->instance = instance_;
  vitals_->job = record_.owner.queue_for(record_.spec.job);
  vitals_->began = Clock::now();
  vitals_->yields = record_.spec.limits().cpu_class == backend::CpuClass::best_effort;
  services_.monitor.add(vitals_);
  if (loud_activities_ > 0) services_.monitor.note_calls(*vitals_, true);
  settled_.set();
  last_active_ = Clock::now();
  const async::Duration idle_time = async::from_seconds(record_.spec.ttl_running_stop);
  while (!record_.end && !is_detached_) {
    const async::Duration idle_left = pausing_.is_paused() ? async::kForever
                                      : activities_ > 0    ? idle_time
                                                           : last_active_ + idle_time - Clock::now();
    if (idle_left <= async::Duration::zero()) {
      co_await end_if_idle();
      continue;
    }
    const async::Duration life_left = time_to_deadline();
    if (life_left <= async::Duration::zero()) {
      co_await meet_deadline();
      continue;
    }
    const bool is_awaited = activities_ > 0 && !pausing_.is_paused();
    is_checking_ = is_awaited && loud_activities_ > 0;
    const async::Duration time = is_checking_ ? kCheckInterval
                                 : is_awaited ? std::min(kQuietCheckInterval, idle_left)
                                              : idle_left;
    const bool was_woken = co_await exit_->wait(async::Ready::to_read, std::min(time, life_left));
    if (wait_readable(instance_->exit_fd(), {})) co_return void(note_death());
    if (!was_woken && end_if_storage_is_lost()) co_return;
    if (is_awaited && !was_woken) free_agent();
  }
}

// Their calls, and not their activity, or two that name each other would never be idle.
Clock::time_point Sandbox::last_call_of_users() const {
  Clock::time_point last;
  for (const auto& [id, held] : users) {
    const auto user = held.lock();
    if (user && user->peers.contains(record_.id))
      last = std::max(last, user->activities_ > 0 ? Clock::now() : user->last_call_);
  }
  return last;
}

// Only the agent knows of a client that was cut off from its command. Computing counts while a spawned
// process runs, and only so long, or a loop that a command left behind would keep its sandbox for ever.
Task<> Sandbox::end_if_idle() {
  last_active_ = std::max(last_active_, last_call_of_users());
  if (last_active_ + async::from_seconds(record_.spec.ttl_running_stop) > Clock::now()) co_return;
  const Clock::time_point idle_since = last_active_;
  std::optional<wire::Status> status;
  try {
    status = co_await ping(services_.loop, *instance_, kPingPatience);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a stuck agent must not keep its sandbox.
  }
  if (activities_ > 0 || last_active_ != idle_since || is_detached_) co_return;
  if (status && status->is_awaited) {
    last_active_ = Clock::now() + kCheckInterval;
    co_return;
  }
  if (status && status->since_spawned_us != wire::kUnlimited) {
    const std::chrono::microseconds since_spawned(
        std::min<uint64_t>(status->since_spawned_us, kLongestAgoUs));
    const Clock::time_point computed_at = vitals_->pulse.is_working ? Clock::now() : vitals_->computed_at;
    last_active_ =
        std::max(last_active_, std::min<Clock::time_point>({computed_at, Clock::now() - since_spawned,
                                                            last_call_ + kLongestUnaskedWork}));
    if (last_active_ + async::from_seconds(record_.spec.ttl_running_stop) > Clock::now()) co_return;
  }
  end(EndReason::idle, fmt::format("it was idle for {} s", record_.spec.ttl_running_stop));
}

}  // namespace dsec::node
