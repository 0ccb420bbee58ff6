#include "agent/privileges.h"

#include <fcntl.h>
#include <grp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>

#include "agent/surroundings.h"
#include "base/capabilities.h"
#include "base/error.h"
#include "base/fd.h"

namespace dsec::agent {
namespace {

// The other two are for the commands' namespaces.
constexpr uint64_t kAgentCapabilities =
    kCommandCapabilities | kShieldCapability | capability_bits({CAP_NET_ADMIN, CAP_SYS_ADMIN});

}  // namespace

void shield_agent() {
  if (has_all_rights()) return forbid_tracing();
  bound_capabilities();
  check(::setresuid(0, 0, kShieldId), "set the agent's ids");
  hold_only(kAgentCapabilities);
  forbid_tracing();
}

void act_as_first_process() {
  check(::prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0), "adopt orphans");
  sigset_t all;
  ::sigfillset(&all);
  check(::sigprocmask(SIG_BLOCK, &all, nullptr), "block signals");
  ::mlockall(MCL_CURRENT);
}

void drop_agent_privileges() {
  if (!has_all_rights()) hold_only(kCommandCapabilities | kShieldCapability);
}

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
