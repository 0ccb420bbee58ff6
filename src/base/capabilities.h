#pragma once

#include <linux/capability.h>

#include <cstdint>
#include <initializer_list>

#include "base/accounts.h"

namespace dsec {

constexpr uint64_t capability_bits(std::initializer_list<int> capabilities) {
  uint64_t mask = 0;
  for (const int capability : capabilities) mask |= uint64_t{1} << capability;
  return mask;
}

// What root has in a sandbox: Docker's defaults. CAP_SYS_PTRACE or CAP_SYS_ADMIN would reach its PID 1.
inline constexpr uint64_t kCommandCapabilities = capability_bits(
    {CAP_AUDIT_WRITE, CAP_CHOWN, CAP_DAC_OVERRIDE, CAP_FOWNER, CAP_FSETID, CAP_KILL, CAP_MKNOD,
     CAP_NET_BIND_SERVICE, CAP_NET_RAW, CAP_SETFCAP, CAP_SETGID, CAP_SETPCAP, CAP_SETUID, CAP_SYS_CHROOT});

// It does nothing outside the host's user namespace. But the kernel lets no process trace, renice or pin
// one that holds a capability which it lacks, so PID 1 keeps this, and the agent's children until they exec.
inline constexpr uint64_t kShieldCapability = capability_bits({CAP_WAKE_ALARM});

// prlimit() reaches a process whose three ids all equal the caller's, so the same processes keep this one as
// their saved id. Exec drops it.
inline constexpr uint32_t kShieldId = kSandboxIds - 1;

// From here on no exec gives more than those, unless it is inherited.
void bound_capabilities();

void hold_only(uint64_t capabilities, uint64_t inheritable = 0);

// Closes ptrace and most of /proc/PID to the same user. The kernel resets it at each change of id.
void forbid_tracing();

}  // namespace dsec
