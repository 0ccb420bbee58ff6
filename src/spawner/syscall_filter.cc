#include "spawner/syscall_filter.h"

#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>
#include <string>

#include "base/error.h"

namespace dsec::spawner {
namespace {

// Later calls have not been reviewed, and say ENOSYS as they would on Linux 6.1.
constexpr int kLastReviewedCall = 450;

// Overlayfs passes none of these on, but a build's cache mounts lie on the host's file system itself.
constexpr auto kRefusedDiskRequests = std::to_array<std::pair<scmp_datum_t, scmp_datum_t>>({
    {'X', 109},  // XFS_IOC_SWAPEXT
    {'X', 129},  // XFS_IOC_EXCHANGE_RANGE
    {'X', 131},  // XFS_IOC_COMMIT_RANGE
    {'X', 119},  // FIFREEZE
    {'X', 125},  // FS_IOC_SHUTDOWN
    {'f', 15},   // EXT4_IOC_MOVE_EXT
    {'f', 17},   // EXT4_IOC_SWAP_BOOT
    {0xf5, 9},   // F2FS_IOC_MOVE_RANGE
});

constexpr auto kRefusedCalls = std::to_array<const char*>({
    // Large parts of the kernel that tasks seldom need and exploits often do.
    "bpf",
    "io_uring_enter",
    "io_uring_register",
    "io_uring_setup",
    "perf_event_open",
    "userfaultfd",
    "fanotify_init",
    "vm86",
    "vm86old",
    "uselib",
    // State that no namespace divides.
    "add_key",
    "keyctl",
    "request_key",
    "syslog",
    "acct",
    "quotactl",
    "quotactl_fd",
    "swapon",
    "swapoff",
    "settimeofday",
    "stime",
    "clock_settime",
    "clock_settime64",
    "lookup_dcookie",
    "nfsservctl",
    "_sysctl",
    "ustat",
    "sysfs",
    "migrate_pages",
    "move_pages",
    "vhangup",
    // The machine itself.
    "init_module",
    "finit_module",
    "delete_module",
    "kexec_load",
    "kexec_file_load",
    "reboot",
    "ioperm",
    "iopl",
    // Ways to other mounts. The calls that set a sandbox up stay, and need CAP_SYS_ADMIN.
    "open_by_handle_at",
    "fsopen",
    "fsconfig",
    "fsmount",
    "fspick",
});

// Not AF_VSOCK above all, which no network namespace confines.
constexpr auto kSocketFamilies = std::to_array<int>({AF_UNIX, AF_INET, AF_INET6, AF_NETLINK, AF_PACKET});

void check_library(int result, const std::string& what) {
  if (result < 0) throw Error(Code::missing_feature, system_error("seccomp: " + what, -result).what());
}

class Filter {
 public:
  explicit Filter(uint32_t default_action) : context_(seccomp_init(default_action), seccomp_release) {
    if (!context_) throw Error(Code::missing_feature, "this kernel lacks seccomp filters");
    // su and sudo need setuid programs to work.
    check_library(seccomp_attr_set(context_.get(), SCMP_FLTATR_CTL_NNP, 0), "keep setuid");
    check_library(seccomp_attr_set(context_.get(), SCMP_FLTATR_CTL_OPTIMIZE, 2), "sort the rules");
    check_library(seccomp_attr_set(context_.get(), SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ERRNO(ENOSYS)),
                  "other ABIs");
    if (seccomp_arch_native() == SCMP_ARCH_X86_64) {
      check_library(seccomp_arch_add(context_.get(), SCMP_ARCH_X86), "add the 32-bit ABI");
    }
  }

  void add(uint32_t action, const char* call, std::initializer_list<scmp_arg_cmp> conditions = {}) {
    check_library(seccomp_rule_add_array(context_.get(), action, seccomp_syscall_resolve_name(call),
                                         conditions.size(), conditions.begin()),
                  std::string("add a rule for ") + call);
  }

  void load() { check_library(seccomp_load(context_.get()), "load the filter"); }

 private:
  std::unique_ptr<void, void (*)(scmp_filter_ctx)> context_;
};

void allow_reviewed_calls() {
  Filter filter(SCMP_ACT_ERRNO(ENOSYS));
  for (const uint32_t arch : {seccomp_arch_native(), uint32_t{SCMP_ARCH_X86}}) {
    for (int number = 0; number <= kLastReviewedCall; ++number) {
      const std::unique_ptr<char, void (*)(void*)> name(seccomp_syscall_resolve_num_arch(arch, number),
                                                        std::free);
      if (name) filter.add(SCMP_ACT_ALLOW, name.get());
    }
  }
  filter.load();
}

void refuse_dangerous_calls(bool allows_user_namespaces) {
  Filter filter(SCMP_ACT_ALLOW);
  const uint32_t refuse = SCMP_ACT_ERRNO(EPERM);
  for (const char* call : kRefusedCalls) filter.add(refuse, call);

  // clone3 keeps its flags where a filter can't look. A limit of zero user namespaces covers it.
  for (const char* call : {"clone", "unshare"}) {
    if (!allows_user_namespaces)
      filter.add(refuse, call, {{0, SCMP_CMP_MASKED_EQ, CLONE_NEWUSER, CLONE_NEWUSER}});
  }
  // The kernel reads only the low half of an ioctl's number.
  for (const scmp_datum_t request : {TIOCSTI, TIOCLINUX}) {
    filter.add(refuse, "ioctl", {{1, SCMP_CMP_MASKED_EQ, UINT32_MAX, request}});
  }
  // These go by kind and number alone, since the size in them differs between a 32-bit and a 64-bit program.
  for (const auto& [kind, number] : kRefusedDiskRequests)
    filter.add(refuse, "ioctl", {{1, SCMP_CMP_MASKED_EQ, UINT16_MAX, _IO(kind, number)}});
  // For a 32-bit program this also closes socketcall(SYS_SOCKET), whose family a filter can't see.
  const int last_family = std::ranges::max(kSocketFamilies);
  for (const char* call : {"socket", "socketpair"}) {
    filter.add(refuse, call, {{0, SCMP_CMP_GT, static_cast<scmp_datum_t>(last_family)}});
    for (int family = 0; family < last_family; ++family) {
      if (std::ranges::count(kSocketFamilies, family) > 0) continue;
      filter.add(refuse, call, {{0, SCMP_CMP_EQ, static_cast<scmp_datum_t>(family)}});
    }
  }
  filter.load();
}

}  // namespace

// The kernel runs both, and a refusal by either stands.
void install_syscall_filter(bool allows_user_namespaces) {
  allow_reviewed_calls();
  refuse_dangerous_calls(allows_user_namespaces);
}

void refuse_mounts() {
  Filter filter(SCMP_ACT_ALLOW);
  for (const char* call :
       {"mount", "mount_setattr", "move_mount", "open_tree", "pivot_root", "umount", "umount2"})
    filter.add(SCMP_ACT_ERRNO(EPERM), call);
  filter.load();
}

}  // namespace dsec::spawner
