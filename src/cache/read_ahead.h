#pragma once

#include <array>
#include <cstdint>

namespace dsec::cache {

// Neighbouring chunks of a pack, up to but not with `end`.
struct Run {
  uint64_t first = 0;
  uint64_t end = 0;

  uint64_t size() const { return end - first; }
  bool operator==(const Run&) const = default;
};

// Finds the sequential readers of one pack among all its reads. It runs ahead of each by half of what that
// has read so far, which bounds the waste; scattered reads get nothing.
class ReadAhead {
 public:
  // Returns what to fetch ahead now, which is mostly empty and may lie past the pack's end. `most` bounds
  // the lead, in chunks.
  Run note_read(Run read, uint64_t most);

 private:
  struct Stream {
    Run read;
    uint64_t fetched_to = 0;
  };

  std::array<Stream, 16> streams_;  // Last used first.
};

}  // namespace dsec::cache
