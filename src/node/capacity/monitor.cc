#include "node/capacity/monitor.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <map>
#include <optional>
#include <vector>

#include "base/units.h"
#include "node/services.h"

namespace dsec::node {
namespace {

using namespace std::chrono_literals;
using async::Clock;
using async::Duration;
using async::Task;

constexpr Duration kShortestRest = 20ms;
constexpr Duration kRestWithWaiters = 100ms;
constexpr Duration kTendingWork = 500ms;
constexpr Duration kTendingIdle = 8s;
constexpr Duration kShortestDoze = 1s;
constexpr Duration kGapBetweenCommands = 1s;  // Shorter idleness counts only when memory is all but gone.
constexpr Duration kLongestPass = 20ms;       // Of tending, between two looks at the memory.
constexpr Duration kBetweenDrains = 30s;
constexpr Duration kLongestBlindness = 5s;
constexpr Duration kBetweenWarnings = 60s;

constexpr double kFastestGrowth = kGiB;  // Bytes a second, for each core.
constexpr size_t kBusyForEachCore = 16;
constexpr double kMostStalled = 0.2;
constexpr uint64_t kLeastWorthReclaiming = kMiB;

backend::Pulse pulse_of(const Vitals& vitals) {
  try {
    const auto instance = vitals.instance.lock();
    return instance ? instance->tend() : backend::Pulse();
  } catch (const Error&) {
    return {.has_processes = true};  // It is ending, or the next look will do.
  }
}

void take_pulse(Vitals& vitals, const backend::Pulse& pulse) {
  const Clock::time_point now = Clock::now();
  vitals.pulse = pulse;
  vitals.most_bytes = std::max(vitals.most_bytes, pulse.swappable_bytes);
  if (pulse.is_working) vitals.computed_at = now;
  if (pulse.is_working || vitals.has_calls) {
    vitals.idle_since = now;
    vitals.drained_until = {};
  }
  // A call that ended during the look may have left a process.
  const bool may_work = pulse.has_processes || now - vitals.idle_since < kTendingWork / 2;
  vitals.tend_at = may_work ? now + std::clamp((now - vitals.idle_since) / 8, kTendingWork, kTendingIdle)
                            : Clock::time_point::max();
}

}  // namespace

Monitor::Monitor(Services& services, const CapacitySettings& settings)
    : services_(services), settings_(settings) {
  if (settings_.busy_sandboxes == 0) settings_.busy_sandboxes = kBusyForEachCore * services.cores;
}

Task<> Monitor::run() {
  while (!is_stopped_) {
    try {
      co_await look();
    } catch (const std::exception& error) {
      // What can't be measured holds nobody up for long.
      if (Clock::now() - measured_at_ > kLongestBlindness) services_.admission.update({});
      if (Clock::now() >= warns_again_at_) {
        spdlog::warn("can't measure the node's memory: {}", error.what());
        warns_again_at_ = Clock::now() + kBetweenWarnings;
      }
    }
    co_await rest();
  }
}

void Monitor::stop() {
  is_stopped_ = true;
  woken_.set();
}

void Monitor::wake() {
  if (std::exchange(is_dozing_, false)) woken_.set();
}

void Monitor::add(const std::shared_ptr<Vitals>& vitals) {
  vitals->tend_at = Clock::now() + kTendingWork;
  all_.insert(vitals);
  wake();
}

void Monitor::note_calls(Vitals& vitals, bool are_in_progress) {
  vitals.has_calls = are_in_progress;
  vitals.drained_until = {};
  vitals.idle_since = Clock::now();
  vitals.tend_at = std::min(vitals.tend_at, vitals.idle_since + kTendingWork);
  if (const auto instance = vitals.instance.lock()) instance->note_calls(are_in_progress);
  wake();
}

Room Monitor::room_of(const backend::HostMemory& memory) const {
  return room_in(memory, settings_.memory_mb * kMiB, services_.cores);
}

Task<> Monitor::look() {
  co_await tend_those_due();
  backend::HostMemory memory;
  co_await services_.looks.run([&] { memory = services_.backend.measure_memory(); });
  measured_at_ = Clock::now();
  learn_habits();
  judge(memory);
}

Task<> Monitor::tend_those_due() {
  const Clock::time_point now = Clock::now();
  std::vector<std::shared_ptr<Vitals>> due;
  for (const auto& vitals : all_) {
    if (vitals->tend_at <= now + kShortestRest) due.push_back(vitals);
  }
  is_behind_ = false;
  if (due.empty()) co_return;
  std::ranges::sort(due, {}, &Vitals::tend_at);
  std::vector<backend::Pulse> pulses;
  co_await services_.looks.run([&] {
    do {
      pulses.push_back(pulse_of(*due[pulses.size()]));
    } while (pulses.size() < due.size() && Clock::now() < now + kLongestPass);
  });
  for (size_t i = 0; i < pulses.size(); ++i) take_pulse(*due[i], pulses[i]);
  is_behind_ = pulses.size() < due.size();
}

void Monitor::learn_habits() {
  const Clock::time_point now = Clock::now();
  if (now < learns_again_at_) return;
  learns_again_at_ = now + kRestWithWaiters;
  struct Total {
    uint64_t bytes = 0;
    uint64_t sandboxes = 0;
  };
  std::map<std::string_view, Total> totals;
  for (const auto& vitals : all_) {
    // A little early, so that it is known when the first claims run out.
    if (now - vitals->began < Admission::kYouth - kTendingWork) continue;
    Total& total = totals[vitals->job];
    total.bytes += vitals->most_bytes;
    ++total.sandboxes;
  }
  Admission::Habits habits;
  for (const auto& [job, total] : totals) habits.emplace(job, total.bytes / total.sandboxes);
  services_.admission.learn(std::move(habits));
}

void Monitor::judge(const backend::HostMemory& memory) {
  room_ = room_of(memory);
  is_short_ = room_.is_short();
  const auto busy = static_cast<size_t>(
      std::ranges::count_if(all_, [](const auto& one) { return one->pulse.is_busy && !one->yields; }));
  cpu_in_use_ = static_cast<double>(busy) / static_cast<double>(settings_.busy_sandboxes);
  memory_in_use_ = share_in_use(memory, settings_.memory_mb * kMiB);
  std::string strain;
  if (busy >= settings_.busy_sandboxes) strain = fmt::format("{} sandboxes are competing for the CPU", busy);
  // With memory to spare, that is a sandbox at its own limit.
  if (memory.stalled_share > kMostStalled && !room_.is_ample()) strain = "the host is thrashing";
  services_.admission.update(
      {.spare_bytes = room_.for_new_sandboxes(), .memory_bound = room_.bound, .strain = std::move(strain)});

  if (room_.for_new_sandboxes() < 0 && Clock::now() >= warns_again_at_) {
    spdlog::warn("{} is short of memory, so new sandboxes wait{}", room_.bound,
                 memory.has_free_swap ? "" : "; with no free swap, idle ones can't make room");
    warns_again_at_ = Clock::now() + kBetweenWarnings;
  }
  if (is_short_ && memory.has_free_swap && !std::exchange(is_reclaiming_, true))
    services_.loop.spawn(reclaim());
}

// The nearer a shortage, the sooner the next look.
Task<> Monitor::rest() {
  Clock::time_point next_due = Clock::time_point::max();
  bool is_any_at_work = false;
  for (const auto& vitals : all_) {
    next_due = std::min(next_due, vitals->tend_at);
    is_any_at_work = is_any_at_work || vitals->has_calls || vitals->pulse.is_working;
  }
  const double seconds_left =
      static_cast<double>(room_.before_reclaim()) / kFastestGrowth / static_cast<double>(services_.cores);
  Duration time = std::clamp(async::from_seconds(std::max(seconds_left, 0.0)), kShortestRest, kTendingWork);
  if (is_behind_) {
    time = kShortestRest;
  } else if (services_.admission.has_waiters()) {
    time = std::min(time, kRestWithWaiters);
  } else if (!is_any_at_work) {
    is_dozing_ = true;
    time = next_due == Clock::time_point::max() ? async::kForever
                                                : std::max(next_due - Clock::now(), kShortestDoze);
  }
  if (is_stopped_) co_return;
  woken_.clear();
  const bool was_woken = co_await woken_.wait(time);
  is_dozing_ = false;
  if (was_woken) co_await async::sleep_for(kShortestRest);  // Or each short call would bring a look.
}

std::shared_ptr<Vitals> Monitor::longest_idle() const {
  std::shared_ptr<Vitals> found;
  const Clock::time_point now = Clock::now();
  Clock::time_point since = now - (room_.for_new_sandboxes() < 0 ? kShortestRest : kGapBetweenCommands);
  for (const auto& vitals : all_) {
    if (vitals->has_calls || vitals->drained_until > now || vitals->idle_since > since) continue;
    found = vitals;
    since = vitals->idle_since;
  }
  return found;
}

Task<> Monitor::reclaim() {
  while (!is_stopped_ && !room_.is_restored()) {
    const std::shared_ptr<Vitals> vitals = longest_idle();
    if (!vitals) break;
    try {
      co_await reclaim_from(*vitals);
    } catch (const std::exception&) {
      vitals->drained_until = Clock::now() + kBetweenDrains;  // It is ending.
    }
  }
  is_reclaiming_ = false;
}

// It is not frozen, so it is asked at each step whether it is still idle.
Task<> Monitor::reclaim_from(Vitals& vitals) {
  backend::Pulse pulse;
  std::optional<Room> room;
  bool has_given_all = true;
  co_await services_.reclaims.run([&] {
    const auto instance = vitals.instance.lock();
    if (!instance) return;
    const std::function<bool()> is_wanted = [&] {
      pulse = instance->tend();
      if (pulse.swappable_bytes < kLeastWorthReclaiming) return false;
      room = room_of(services_.backend.measure_memory());
      return has_given_all = !is_stopped_ && !vitals.has_calls && !pulse.is_working && !room->is_restored();
    };
    if (is_wanted()) instance->reclaim(is_wanted);
  });
  if (has_given_all) vitals.drained_until = Clock::now() + kBetweenDrains;
  take_pulse(vitals, pulse);
  if (room) room_ = *room;
}

}  // namespace dsec::node
