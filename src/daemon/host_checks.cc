#include "daemon/host_checks.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/magic.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/statfs.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <filesystem>

#include "backend/container/cgroup_roots.h"
#include "base/files.h"
#include "base/fs_context.h"
#include "base/text.h"
#include "base/units.h"

namespace dsec::daemon {
namespace {

Error lacking(std::string what) { return {Code::missing_feature, std::move(what)}; }

std::string probe_root() {
  if (::geteuid() != 0) throw lacking("this is not root");
  if (!Fd(::fsopen("tmpfs", FSOPEN_CLOEXEC)) && errno == EPERM) throw lacking("root may not mount here");
  const std::string map = read_file_at(AT_FDCWD, "/proc/self/uid_map");
  if (map.find("4294967295") == std::string::npos) throw lacking("this is only the root of a user namespace");
  return "yes";
}

std::string probe_kernel() {
  utsname system{};
  check(::uname(&system), "uname");
  const auto numbers =
      split(std::string_view(system.release).substr(0, std::strspn(system.release, "0123456789.")), '.');
  const std::pair version(parse_number<int>(numbers.at(0)).value(), parse_number<int>(numbers.at(1)).value());
  if (version < std::pair(6, 1)) throw lacking(fmt::format("Linux {} is older than 6.1", system.release));
  return system.release;
}

std::string probe_file_system(const char* type) {
  const FsContext context(type);
  return "yes";
}

std::string probe_user_namespaces() {
  const char* const limit = "/proc/sys/user/max_user_namespaces";
  if (!exists_at(AT_FDCWD, "/proc/self/ns/user")) throw lacking("this kernel lacks user namespaces");
  const uint64_t most = read_number_at(AT_FDCWD, limit);
  if (most == 0) throw lacking("user namespaces are turned off");
  return fmt::format("up to {}", most);
}

std::string probe_seccomp() {
  if (::prctl(PR_GET_SECCOMP) < 0) throw lacking("this kernel lacks seccomp");
  return "yes";
}

std::string probe_data_dir(const std::string& data_dir) {
  std::filesystem::path existing = data_dir;
  while (!exists_at(AT_FDCWD, existing) && existing.has_relative_path()) existing = existing.parent_path();
  struct statfs disk{};
  check(::statfs(existing.c_str(), &disk), existing.string());
  if (disk.f_type == OVERLAYFS_SUPER_MAGIC || disk.f_type == NFS_SUPER_MAGIC ||
      disk.f_type == FUSE_SUPER_MAGIC) {
    throw lacking(data_dir + " is on overlayfs, NFS or FUSE, which can't hold a sandbox's writable disk");
  }
  if ((disk.f_flags & MS_RDONLY) != 0) throw lacking(data_dir + " is on a read-only file system");
  return fmt::format("{}, {:.1f} GiB free", data_dir,
                     static_cast<double>(disk.f_bavail * disk.f_bsize) / kGiB);
}

}  // namespace

std::vector<Finding> check_host(const std::string& data_dir) {
  std::vector<Finding> findings{
      examine("root", "run it with sudo; in a container, start that with --privileged", probe_root),
      examine("kernel", "boot Linux 6.1 or later", probe_kernel),
      examine("user namespaces", sysctl_command("user.max_user_namespaces", 65536), probe_user_namespaces),
      examine("seccomp", "boot a kernel built with CONFIG_SECCOMP_FILTER", probe_seccomp),
      examine("cgroups", "boot with cgroup_enable=memory; in a container, delegate memory, cpu and pids",
              [] { return fmt::format("v{}, with memory, cpu and pids", backend::cgroup_version()); }),
      examine("data directory", "choose a --data-dir on ext4, XFS or Btrfs; in a container, on a volume",
              [&] { return probe_data_dir(data_dir); }),
  };
  if (!findings[0].is_met) return findings;  // Only root can ask for a file system.
  findings.push_back(
      examine("erofs",
              modprobe_command("erofs") + "  # On Ubuntu, first: apt install linux-modules-extra-$(uname -r)",
              [] { return probe_file_system("erofs"); }));
  findings.push_back(
      examine("overlayfs", modprobe_command("overlay"), [] { return probe_file_system("overlay"); }));
  return findings;
}

}  // namespace dsec::daemon
