#include "node/capacity/monitor.h"

#include <spdlog/spdlog.h>

#include <algorithm>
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
constexpr Duration kBetweenWarnings = 60s;

constexpr double kFastestGrowth = kGiB;  // Bytes a second, for each core.
constexpr size_t kBusyForEachCore = 16;
constexpr double kMostStalled = 0.2;
constexpr uint64_t kLeastWorthReclaiming = kMiB;

void take_pulse(Vitals& vitals, const backend::Pulse& pulse) {
  const Clock::time_point now = Clock::now();
  vitals.pulse = pulse;
  if (pulse.is_working) vitals.computed_at = now;
  if (pulse.is_working || vitals.has_calls) {
    vitals.idle_since = now;
    vitals.is_drained = false;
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
      services_.admission.update({});  // What can't be measured holds nobody up.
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
  vitals.is_drained = false;
  vitals.idle_since = Clock::now();
  vitals.tend_at = std::min(vitals.tend_at, vitals.idle_since + kTendingWork);
  if (const auto instance = vitals.instance.lock()) instance->note_calls(are_in_progress);
  wake();
}

Room Monitor::room_of(const backend::HostMemory& memory) const {
  return room_in(memory, settings_.memory_mb * kMiB, services_.cores);
}

Task<> Monitor::look() {
  const Clock::time_point now = Clock::now();
  std::vector<std::shared_ptr<Vitals>> due;
  for (const auto& vitals : all_) {
    if (vitals->tend_at <= now + kShortestRest) due.push_back(vitals);
  }
  std::vector<backend::Pulse> pulses(due.size());
  co_await services_.looks.run([&] {
    for (size_t i = 0; i < due.size(); ++i) {
      try {
        if (const auto instance = due[i]->instance.lock()) pulses[i] = instance->tend();
      } catch (const Error&) {  // It is ending, or the next look will do.
        pulses[i].has_processes = true;
      }
    }
  });
  for (size_t i = 0; i < due.size(); ++i) take_pulse(*due[i], pulses[i]);
  backend::HostMemory memory;
  co_await services_.looks.run([&] { memory = services_.backend.measure_memory(); });
  judge(memory);
}

void Monitor::judge(const backend::HostMemory& memory) {
  room_ = room_of(memory);
  is_short_ = room_.is_short();
  const auto busy = static_cast<size_t>(
      std::ranges::count_if(all_, [](const auto& one) { return one->pulse.is_working && !one->yields; }));
  std::string strain;
  if (busy >= settings_.busy_sandboxes) strain = fmt::format("{} sandboxes are competing for the CPU", busy);
  // With memory to spare, that is a sandbox at its own limit.
  if (memory.stalled_share > kMostStalled && !room_.is_ample()) strain = "the host is thrashing";
  services_.admission.update({.spare_bytes = room_.for_new_sandboxes(),
                              .usual_bytes = memory.held_by_sandboxes / std::max<size_t>(all_.size(), 1),
                              .memory_bound = room_.bound,
                              .strain = std::move(strain)});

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
  if (services_.admission.has_waiters()) {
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
  Clock::time_point since =
      Clock::now() - (room_.for_new_sandboxes() < 0 ? kShortestRest : kGapBetweenCommands);
  for (const auto& vitals : all_) {
    if (vitals->has_calls || vitals->is_drained || vitals->idle_since > since) continue;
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
      vitals->is_drained = true;  // It is ending.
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
  vitals.is_drained = has_given_all;
  take_pulse(vitals, pulse);
  if (room) room_ = *room;
}

}  // namespace dsec::node
