#pragma once

#include <cstdint>

namespace dsec::agent {

// Tells a kill for lack of memory from any other SIGKILL. The kernel only counts such kills, so each
// is credited to at most one command that was running at the time.
class OomLedger {
 public:
  explicit OomLedger(bool v1) : v1_(v1) {}

  uint64_t kills() const;

  // Takes a kill made since kills() returned `before`, if one is left.
  bool claim(uint64_t before);

  // False when only the host's own shortage can explain a kill.
  bool limit_was_reached() const;

 private:
  bool v1_;
  uint64_t claimed_up_to_ = 0;
};

}  // namespace dsec::agent
