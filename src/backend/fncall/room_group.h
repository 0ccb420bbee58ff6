#pragma once

#include <optional>
#include <string>
#include <vector>

#include "backend/container/cgroups.h"

namespace dsec::backend {

inline constexpr std::string_view kLanePrefix = "fncall-";  // Of the names of cgroups.

// The cgroup of a room's program. Its peak counts from its making, or from the last reset().
class RoomGroup {
 public:
  explicit RoomGroup(const Cgroups& cgroups);
  RoomGroup(const RoomGroup&) = delete;
  RoomGroup& operator=(const RoomGroup&) = delete;
  ~RoomGroup() { remove(); }  // Its processes must have ended.

  // For the next cell, once it is empty. That spares a tenth of a call's cost. False if something of the last
  // would show in its figures or limits.
  bool reset();

  const std::vector<Fd>& entrances() const { return entrances_; }  // A process joins by writing "0" to each.
  void set_limits(const Limits& limits);                           // CPU time counts from here.

  std::vector<pid_t> members() const { return cgroups_.members(name_); }
  uint64_t processes() const { return cgroups_.processes(name_); }
  std::optional<double> cpu_seconds() const;
  uint64_t peak_memory_bytes() const;
  const MemoryGroup& memory() const { return memory_.value(); }

 private:
  void remove() const;

  const Cgroups& cgroups_;
  const std::string name_;
  std::vector<Fd> entrances_;
  std::optional<MemoryGroup> memory_;
  std::optional<Limits> limits_;
  Fd peak_;  // From a reset on.
  double earlier_cpu_seconds_ = 0;
};

}  // namespace dsec::backend
