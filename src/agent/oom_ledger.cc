#include "agent/oom_ledger.h"

#include <algorithm>

#include "base/files.h"
#include "base/units.h"
#include "wire/agent_start.h"

namespace dsec::agent {

using wire::kMemoryGroupFd;

uint64_t OomLedger::kills() const {
  return read_number_at(kMemoryGroupFd, v1_ ? "memory.oom_control" : "memory.events", "oom_kill");
}

bool OomLedger::claim(uint64_t before) {
  const uint64_t next = std::max(claimed_up_to_, before) + 1;
  if (next > kills()) return false;
  claimed_up_to_ = next;
  return true;
}

bool OomLedger::limit_was_reached() const {
  if (!v1_) return read_number_at(kMemoryGroupFd, "memory.events", "oom") > 0;
  // v1 doesn't say whose limit caused a kill. The charge that failed may have been a huge page.
  const char* const with_swap = "memory.memsw.max_usage_in_bytes";
  const uint64_t peak = read_number_at(
      kMemoryGroupFd, exists_at(kMemoryGroupFd, with_swap) ? with_swap : "memory.max_usage_in_bytes");
  return peak + 2 * kMiB >= read_number_at(kMemoryGroupFd, "memory.limit_in_bytes");
}

}  // namespace dsec::agent
