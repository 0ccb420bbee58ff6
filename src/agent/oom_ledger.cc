#include "agent/oom_ledger.h"

#include <algorithm>
#include <csignal>

#include "agent/surroundings.h"
#include "base/files.h"
#include "base/units.h"
#include "wire/agent_start.h"

namespace dsec::agent {

using wire::kMemoryGroupFd;

OomLedger::Counts OomLedger::counts() const {
  if (v1_) return {read_number_at(kMemoryGroupFd, "memory.oom_control", "oom_kill")};
  return {read_number_at(kMemoryGroupFd, "memory.events", "oom_kill"),
          read_number_at(kMemoryGroupFd, "memory.events", "oom")};
}

void OomLedger::explain(wire::Exit& exit, const Counts& before) {
  // The victim may have been a child, whose loss the command reports in its own way.
  if (exit.exit_code != 0 && host_has_killed(before)) {
    throw Error(Code::host_out_of_memory,
                "the host ran out of memory, and killed a process of a sandbox that was within its limit");
  }
  // A shell whose last command was killed exits with the same code.
  if (exit.exit_code == 128 + SIGKILL && claim(before)) exit.outcome = wire::Outcome::out_of_memory;
}

bool OomLedger::claim(const Counts& before) {
  const uint64_t next = std::max(claimed_up_to_, before.kills) + 1;
  if (next > counts().kills) return false;
  claimed_up_to_ = next;
  return true;
}

bool OomLedger::host_has_killed(const Counts& before) const {
  const Counts now = counts();
  if (now.kills == before.kills || has_own_kernel()) return false;
  // The limit is counted before the kill that it causes, so one may have been under way at the start.
  if (!v1_) return now.times_at_limit == before.times_at_limit && before.times_at_limit <= before.kills;
  // v1 doesn't say whose limit caused a kill. The charge that failed may have been a huge page.
  const char* const with_swap = "memory.memsw.max_usage_in_bytes";
  const uint64_t peak = read_number_at(
      kMemoryGroupFd, exists_at(kMemoryGroupFd, with_swap) ? with_swap : "memory.max_usage_in_bytes");
  return peak + 2 * kMiB < read_number_at(kMemoryGroupFd, "memory.limit_in_bytes");
}

}  // namespace dsec::agent
