#include "backend/fncall/stopwatch.h"

#include <algorithm>

#include "base/text.h"

namespace dsec::backend {
namespace {

constexpr double kShortestGap = 0.001;
constexpr double kFirstGap = 0.02;  // Most programs are over by then.
constexpr double kLongestGap = 0.1;
constexpr double kMostSlowdown = 20;  // More than the sleepers of a core can cause, if all wake.
constexpr double kLeastForbearance = 60;

}  // namespace

Stopwatch::Stopwatch(double timeout, std::optional<double> cores_limit)
    : timeout_(timeout),
      cores_(cores_limit.value_or(1)),
      disk_grace_(timeout),
      jitter_(parse_number<uint32_t>(random_hex(4), 16).value()) {
  plan_next_look();
}

void Stopwatch::look(double now, const Sample& sample) {
  const double passed = now - looked_at_;
  const bool is_at_work = sample.computing > 0 || sample.waits_for_disk;
  const double due = std::min(cores_, static_cast<double>(std::max<size_t>(sample.computing, 1)));
  double waited = 0;
  if (sample.cpu_seconds && is_at_work)
    waited = std::max(passed - (*sample.cpu_seconds - cpu_seconds_) / due, 0.0);
  if (sample.computing == 0) {
    waited = std::min(waited, disk_grace_);
    disk_grace_ -= waited;
  }
  looked_at_ = now;
  cpu_seconds_ = sample.cpu_seconds.value_or(0);
  // A quota is used in bursts, and the pauses between them would look like waiting.
  charged_ = std::max(charged_ + passed - waited, std::min(cpu_seconds_ / cores_, now));
  looks_at_rest_ = is_at_work ? 0 : looks_at_rest_ + 1;
  plan_next_look();
}

bool Stopwatch::is_starved() const {
  return looked_at_ > std::max(timeout_ * kMostSlowdown, timeout_ + kLeastForbearance);
}

void Stopwatch::plan_next_look() {
  const double gap =
      std::clamp(looked_at_ / 4, kFirstGap, kLongestGap) * std::uniform_real_distribution(0.5, 1.5)(jitter_);
  next_look_ = looked_at_ + std::max(std::min(gap, timeout_ - charged_), kShortestGap);
}

}  // namespace dsec::backend
