#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "base/fd.h"

namespace dsec::backend {

// The cgroup that accounts for one sandbox's memory, or one above it.
class MemoryGroup {
 public:
  struct Breakdown {
    uint64_t anonymous = 0;
    uint64_t shared = 0;
    uint64_t kernel = 0;  // What it can't drop. v1 doesn't tell that from the rest, and gives 0.
    uint64_t cached = 0;

    uint64_t held() const { return anonymous + shared + kernel; }
  };

  MemoryGroup(Fd directory, bool v1) : directory_(std::move(directory)), v1_(v1) {}

  void set_limit(uint64_t bytes) const;
  void lift_limit() const;  // v1 needs this before one is raised.
  uint64_t limit() const;

  uint64_t bytes() const { return read(v1_ ? "memory.usage_in_bytes" : "memory.current"); }
  uint64_t peak_bytes() const { return read(v1_ ? "memory.max_usage_in_bytes" : "memory.peak"); }
  // Returns a file that has the peak from now on, and has_reached_limit() starts again too. Empty where that
  // can't be had: on v2 before Linux 6.12, and once the limit has been reached.
  Fd restart_peak() const;
  uint64_t kills() const { return read(v1_ ? "memory.oom_control" : "memory.events", "oom_kill"); }
  bool has_reached_limit() const;  // Or else a kill was for want of the host's memory.
  uint64_t swapped_bytes() const;
  Breakdown breakdown() const;

  // v2 limits swap apart from memory, so a sandbox at work has none. v1 limits their sum, and ignores this.
  void limit_swap(uint64_t bytes) const;

  // Returns by how much bytes() has fallen.
  uint64_t reclaim(const std::function<bool()>& is_wanted) const;

 private:
  uint64_t read(const char* file, std::string_view key = {}) const;
  bool write_if_present(const char* file, const std::string& value) const;
  bool reclaim_a_step() const;

  Fd directory_;
  bool v1_;
};

}  // namespace dsec::backend
