#include "spawner/mounts.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <string>

#include "base/error.h"
#include "base/fd.h"
#include "wire/agent_start.h"

namespace dsec::spawner {
namespace {

constexpr unsigned long kInert = MS_NOSUID | MS_NODEV | MS_NOEXEC;

// What tells of the host or its other tenants, or has crashed kernels when read.
constexpr auto kMaskedProcFiles =
    std::to_array<const char*>({"/proc/interrupts", "/proc/kallsyms", "/proc/kcore", "/proc/key-users",
                                "/proc/keys", "/proc/kpagecgroup", "/proc/kpagecount", "/proc/kpageflags",
                                "/proc/latency_stats", "/proc/sched_debug", "/proc/timer_list"});
constexpr auto kMaskedProcDirectories =
    std::to_array<const char*>({"/proc/acpi", "/proc/asound", "/proc/scsi"});
constexpr auto kMaskedSysDirectories = std::to_array<const char*>(
    {"/sys/devices/virtual/dmi", "/sys/devices/virtual/powercap", "/sys/firmware"});

// A directory that the kernel keeps empty, on a mount that is already read-only.
constexpr const char* kEmptyDirectory = "/sys/fs/cgroup";

void mount_new(const char* type, const char* target, unsigned long flags, const std::string& options = {}) {
  check(::mount(type, target, type, flags, options.c_str()), std::string("mount ") + type);
}

void attach(int mount, const char* target) {
  check(::move_mount(mount, "", AT_FDCWD, target, MOVE_MOUNT_F_EMPTY_PATH), std::string("attach ") + target);
}

// Stacks the old root on the working directory, then takes it off; that needs no place to put it.
void pivot_here() {
  check(::syscall(SYS_pivot_root, ".", "."), "pivot_root");
  check(::umount2(".", MNT_DETACH), "detach the old root");
  check(::chdir("/"), "enter the new root");
}

void cover_if_present(const char* cover, const char* target) {
  if (::mount(cover, target, nullptr, MS_BIND, nullptr) < 0 && errno != ENOENT) {
    throw system_error(std::string("mask ") + target);
  }
}

void bind(const char* source, const char* target, unsigned long flags = 0) {
  check(::mount(source, target, nullptr, MS_BIND | flags, nullptr), std::string("bind ") + source);
}

void make_read_only(const char* path) {
  bind(path, path);
  bind(path, path, MS_REMOUNT | MS_RDONLY | kInert);
}

// The kernel renames no directory that something is mounted on, by whatever mount that was reached. So these
// pile up under /sys, where they are out of the way: on itself, a directory would refuse rename(2) and
// link(2) across its edge.
void pin(const std::string& directory) { bind(("./" + directory).c_str(), "sys"); }

// Follows no link.
void protect(const std::string& path) {
  const Fd copy(
      check(::open_tree(AT_FDCWD, path.c_str(), OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_SYMLINK_NOFOLLOW),
            "protect " + path));
  mount_attr attributes{.attr_set = MOUNT_ATTR_RDONLY};
  check(::mount_setattr(copy.get(), "", AT_EMPTY_PATH, &attributes, sizeof attributes), "protect " + path);
  attach(copy.get(), path.c_str());
}

}  // namespace

void enter_bare_root() {
  check(::unshare(CLONE_NEWNS), "make a mount namespace");
  check(::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr), "make mounts private");
  mount_new("tmpfs", "/dev", kInert, "mode=755");
  check(::chdir("/dev"), "enter the bare root");
  for (const char* name : {"proc", "sys", "root"}) check(::mkdir(name, 0755), "make a mount point");
  // A user namespace may mount proc only where an unmasked one is already in sight.
  mount_new("proc", "proc", kInert);
  mount_new("sysfs", "sys", kInert | MS_RDONLY);
  pivot_here();
  for (const char* path : kMaskedSysDirectories) cover_if_present(kEmptyDirectory, path);
}

// Each file system on the host costs every memory cgroup some bytes, so their total grows as the square
// of the sandboxes. That is why /sys is shared, and /dev/shm is a part of /dev.
void enter_sandbox_root(int root_mount, int dev_mount, const Request& request) {
  attach(root_mount, "/root");
  check(::chdir("/root"), "enter the sandbox's root");
  for (const std::string& directory : request.pinned) pin(directory);
  for (const std::string& path : request.read_only) protect(path);
  attach(dev_mount, "dev");
  mount_new("proc", "proc", kInert);
  bind("/sys", "sys", MS_REC);
  mount_new("devpts", "dev/pts", MS_NOSUID | MS_NOEXEC,
            "newinstance,ptmxmode=0666,mode=0620,gid=5,max=" + std::to_string(wire::kMaxTerminals));
  bind("dev/shm", "dev/shm");
  mount_new("mqueue", "dev/mqueue", kInert);
  pivot_here();
}

// The rest of /proc that can be written belongs to the host's root, which no sandbox has.
void mask_proc() {
  for (const char* path : kMaskedProcFiles) cover_if_present("/dev/null", path);
  for (const char* path : kMaskedProcDirectories) cover_if_present(kEmptyDirectory, path);
  for (const auto& [name_in_dev, path] : {kMeminfo, kCpuinfo, kOnlineCores}) {
    const std::string source = std::string("/dev/") + name_in_dev;
    cover_if_present(source.c_str(), path);
    ::unlink(source.c_str());
  }
  make_read_only("/proc/sys");
  make_read_only("/proc/1");  // Or root could offer the agent to the host's OOM killer.
}

void mask_guest_controls() {
  for (const char* path : {"/proc/bus", "/proc/fs", "/proc/irq"}) make_read_only(path);
  for (const char* path : {"/proc/mtrr", "/proc/sysrq-trigger"}) cover_if_present("/dev/null", path);
  // The devices that are there keep working, and one that root makes doesn't.
  for (const char* path : {"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"})
    bind(path, path);
  bind("/dev", "/dev", MS_REMOUNT | MS_NOSUID | MS_NODEV);
}

void enter_machine_root(int programs_mount, int dev_mount, int sys_mount) {
  mount_new("tmpfs", "/root", kInert, "mode=755");
  check(::chdir("/root"), "enter the VM's root");
  for (const char* name : {"dev", "proc", "usr"}) check(::mkdir(name, 0755), "make a mount point");
  for (const std::string name : {"lib", "lib64"})
    check(::symlink(("usr/" + name).c_str(), name.c_str()), "link");
  attach(programs_mount, "usr");
  if (sys_mount >= 0) {
    check(::mkdir("sys", 0755), "make a mount point");
    attach(sys_mount, "sys");
  }
  attach(dev_mount, "dev");
  mount_new("proc", "proc", kInert);
  pivot_here();
  bind("/", "/", MS_REMOUNT | MS_RDONLY | kInert);
}

}  // namespace dsec::spawner
