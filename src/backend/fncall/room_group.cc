#include "backend/fncall/room_group.h"

#include <unistd.h>

#include <array>

#include "base/error.h"
#include "base/on_failure.h"
#include "base/text.h"

namespace dsec::backend {

constexpr uint64_t kMostLeftoverBytes = kMiB;  // The kernel charges memory ahead, for each core.

RoomGroup::RoomGroup(const Cgroups& cgroups)
    : cgroups_(cgroups), name_(std::string(kLanePrefix) + random_hex(8)) {
  const OnFailure undo([this] { remove(); });
  cgroups_.make(name_);
  entrances_ = cgroups_.open_entrances(name_);
  memory_ = cgroups_.memory(name_);
}

void RoomGroup::remove() const {
  try {
    cgroups_.remove(name_);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the node's next start removes it.
  }
}

bool RoomGroup::reset() {
  if ((limits_ && limits_->cpu_cores) || memory().bytes() > kMostLeftoverBytes || memory().kills() > 0)
    return false;
  peak_ = memory().restart_peak();
  return bool(peak_);
}

void RoomGroup::set_limits(const Limits& limits) {
  earlier_cpu_seconds_ = cgroups_.cpu_seconds(name_).value_or(0);
  if (limits_ && limits_->memory_bytes == limits.memory_bytes && limits_->processes == limits.processes &&
      !limits.cpu_cores)
    return;
  if (limits_) memory().lift_limit();
  cgroups_.set_limits(name_, limits);
  limits_ = limits;
}

std::optional<double> RoomGroup::cpu_seconds() const {
  const std::optional<double> seconds = cgroups_.cpu_seconds(name_);
  return seconds ? std::optional(*seconds - earlier_cpu_seconds_) : std::nullopt;
}

uint64_t RoomGroup::peak_memory_bytes() const {
  if (!peak_) return memory().peak_bytes();
  std::array<char, 32> text{};
  const size_t size = check(::pread(peak_.get(), text.data(), text.size(), 0), "read a call's peak memory");
  return parse_number<uint64_t>(trim({text.data(), size})).value();
}

}  // namespace dsec::backend
