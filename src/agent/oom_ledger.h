#pragma once

#include <cstdint>

#include "wire/messages.h"

namespace dsec::agent {

// Tells a kill for lack of memory from any other SIGKILL. The kernel only counts such kills, so each
// is credited to at most one command that was running at the time.
class OomLedger {
 public:
  explicit OomLedger(bool v1) : v1_(v1) {}

  struct Counts {
    uint64_t kills = 0;
    uint64_t times_at_limit = 0;  // On cgroup v2 alone.
  };
  Counts counts() const;

  // Marks the exit of a command that began at `before`, if memory explains it. Throws
  // Code::host_out_of_memory if the shortage was not the sandbox's.
  void explain(wire::Exit& exit, const Counts& before);

 private:
  // Takes a kill made since `before`, if one is left.
  bool claim(const Counts& before);

  // Whether a process was killed since `before`, and only the host's shortage can explain it.
  bool host_has_killed(const Counts& before) const;

  bool v1_;
  uint64_t claimed_up_to_ = 0;
};

}  // namespace dsec::agent
