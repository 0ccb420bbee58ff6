#pragma once

#include <cstdint>
#include <string>

#include "backend/backend.h"

namespace dsec::node {

// How much memory is left, under whichever bound is the nearest. The margin is what work may take before
// the node has made room.
struct Room {
  std::string bound;
  int64_t available = 0;  // Negative past the allowance.
  int64_t margin = 0;

  int64_t for_new_sandboxes() const { return available - margin; }
  int64_t before_reclaim() const { return available - 2 * margin; }
  bool is_short() const { return before_reclaim() < 0; }
  bool is_restored() const { return before_reclaim() >= margin / 2; }  // Enough to end a reclaim.
  bool is_ample() const { return available >= 4 * margin; }
};

// An allowance of 0 is none.
Room room_in(const backend::HostMemory& memory, uint64_t allowance, size_t cores);
backend::MemoryBound nearest_bound(const backend::HostMemory& memory, uint64_t allowance);
double share_in_use(const backend::HostMemory& memory, uint64_t allowance);  // Of the fullest bound.

}  // namespace dsec::node
