#include "node/capacity/room.h"

#include <algorithm>
#include <vector>

#include "base/units.h"

namespace dsec::node {

constexpr const char* kAllowance = "the node's allowance";

Room room_in(const backend::HostMemory& memory, uint64_t allowance, size_t cores) {
  std::vector<Room> rooms;
  const auto add = [&](const std::string& name, uint64_t capacity, int64_t available) {
    const uint64_t margin = std::min<uint64_t>(capacity / 10, cores * 256 * kMiB);
    rooms.push_back({name, available, static_cast<int64_t>(margin)});
  };
  for (const auto& bound : memory.bounds)
    add(bound.name, bound.capacity, static_cast<int64_t>(bound.available));
  if (allowance > 0) {
    add(kAllowance, allowance,
        static_cast<int64_t>(allowance) - static_cast<int64_t>(memory.held_by_sandboxes));
  }
  // A small bound with room to spare must not hide a large one that has none.
  return std::ranges::min(rooms, {}, [](const Room& room) {
    return std::tuple(room.for_new_sandboxes() >= 0, !room.is_short(), room.is_restored(),
                      room.before_reclaim());
  });
}

backend::MemoryBound nearest_bound(const backend::HostMemory& memory, uint64_t allowance) {
  const backend::MemoryBound nearest = std::ranges::min(memory.bounds, {}, &backend::MemoryBound::available);
  const uint64_t left = allowance - std::min(allowance, memory.held_by_sandboxes);
  return allowance > 0 && left < nearest.available ? backend::MemoryBound{kAllowance, allowance, left}
                                                   : nearest;
}

double share_in_use(const backend::HostMemory& memory, uint64_t allowance) {
  double share =
      allowance > 0 ? static_cast<double>(memory.held_by_sandboxes) / static_cast<double>(allowance) : 0;
  for (const auto& bound : memory.bounds)
    share = std::max(share, 1 - static_cast<double>(bound.available) / static_cast<double>(bound.capacity));
  return share;
}

}  // namespace dsec::node
