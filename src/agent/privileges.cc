#include "agent/privileges.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>

#include "base/error.h"
#include "base/fd.h"

namespace dsec::agent {
namespace {

constexpr uint64_t bits(std::initializer_list<int> capabilities) {
  uint64_t mask = 0;
  for (const int capability : capabilities) mask |= uint64_t{1} << capability;
  return mask;
}

// Docker's defaults. CAP_SYS_PTRACE or CAP_SYS_ADMIN would reach the agent.
constexpr uint64_t kCommandCapabilities = bits(
    {CAP_AUDIT_WRITE, CAP_CHOWN, CAP_DAC_OVERRIDE, CAP_FOWNER, CAP_FSETID, CAP_KILL, CAP_MKNOD,
     CAP_NET_BIND_SERVICE, CAP_NET_RAW, CAP_SETFCAP, CAP_SETGID, CAP_SETPCAP, CAP_SETUID, CAP_SYS_CHROOT});

// It does nothing outside the host's user namespace. But the kernel lets no process trace, renice or pin
// one that holds a capability which it lacks, so the agent's children keep this until they exec.
constexpr uint64_t kShieldCapability = bits({CAP_WAKE_ALARM});

// The other two are for the commands' namespaces.
constexpr uint64_t kAgentCapabilities =
    kCommandCapabilities | kShieldCapability | bits({CAP_NET_ADMIN, CAP_SYS_ADMIN});

// prlimit() reaches a process whose three ids all equal the caller's, so the agent and its children keep
// this one as their saved id. Exec drops it.
constexpr uid_t kShieldId = kSandboxIds - 1;

void hold_only(uint64_t capabilities) {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  const auto low = static_cast<uint32_t>(capabilities);
  const auto high = static_cast<uint32_t>(capabilities >> 32);
  std::array<__user_cap_data_struct, 2> sets{{{low, low, 0}, {high, high, 0}}};
  check(::syscall(SYS_capset, &header, sets.data()), "drop capabilities");
}

// Closes ptrace and most of /proc/PID to the same user. The kernel resets it at each change of id.
void forbid_tracing() { check(::prctl(PR_SET_DUMPABLE, 0), "forbid tracing"); }

}  // namespace

void shield_agent() {
  for (int capability = 0; capability < 64; ++capability) {
    if ((kCommandCapabilities & bits({capability})) != 0) continue;
    if (::prctl(PR_CAPBSET_DROP, capability) == 0) continue;
    if (errno == EINVAL) break;  // Past the last that this kernel has.
    throw system_error("bound capabilities");
  }
  check(::setresuid(0, 0, kShieldId), "set the agent's ids");
  hold_only(kAgentCapabilities);
  forbid_tracing();
}

void drop_agent_privileges() { hold_only(kCommandCapabilities | kShieldCapability); }

Account become(std::string_view user) {
  Account account = find_account(open_at(AT_FDCWD, "/", O_PATH).get(), user);
  check(::setgroups(account.groups.size(), account.groups.data()), "set groups");
  check(::setresgid(account.gid, account.gid, account.gid), "set the group");
  check(::prctl(PR_SET_KEEPCAPS, 1), "keep a capability");
  check(::setresuid(account.uid, account.uid, kShieldId), "set the user");
  if (account.uid != 0) hold_only(kShieldCapability);
  forbid_tracing();
  return account;
}

}  // namespace dsec::agent
