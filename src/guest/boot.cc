#include "guest/boot.h"

#include <fcntl.h>
#include <linux/blkpg.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <chrono>
#include <cstring>
#include <thread>

#include "base/files.h"
#include "base/fs_context.h"
#include "base/namespaces.h"
#include "spawner/dev.h"
#include "spawner/protocol.h"

namespace dsec::guest {
namespace {

// Drivers find their devices in the background.
std::string await_device(const std::string& path) {
  using namespace std::chrono_literals;
  for (auto waited = 0ms; !exists_at(AT_FDCWD, path); waited += 2ms) {
    if (waited > 60s) throw Error(Code::internal, "the guest's kernel has not found " + path);
    std::this_thread::sleep_for(2ms);
  }
  return path;
}

Fd mount_disk(const std::string& device) {
  return FsContext("ext4")
      .set("source", await_device(device))
      .set("errors", "continue")
      .flag("discard")  // So that the host gets the room back.
      .flag("nobarrier")
      .flag("noinit_itable")  // These two would fill the disk and the memory unasked.
      .flag("no_prefetch_block_bitmaps")
      .mount(0);
}

}  // namespace

void mount_at(const std::string& path, const Fd& mount) {
  ensure_directory_at(AT_FDCWD, path, 0755);
  check(::move_mount(mount.get(), "", AT_FDCWD, path.c_str(), MOVE_MOUNT_F_EMPTY_PATH), "mount on " + path);
}

Fd enter_first_root() {
  // The kernel's very first mount can't be pivoted away from, and one on top of it can.
  ensure_directory_at(AT_FDCWD, "/root", 0755);
  check(::mount("/", "/root", nullptr, MS_BIND, nullptr), "bind the first root");
  check(::chdir("/root"), "enter the first root");
  check(::mount(".", "/", nullptr, MS_MOVE, nullptr), "move the first root");
  check(::chroot("."), "enter the first root");

  mount_at("/proc", FsContext("proc").mount(0));
  mount_at("/sys", FsContext("sysfs").mount(MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC));
  mount_at("/dev", FsContext("devtmpfs").mount(MOUNT_ATTR_NOSUID));
  spawner::furnish_dev(open_at(AT_FDCWD, "/dev", O_PATH).get(), 0);
  write_control_at(AT_FDCWD, "/proc/sys/kernel/modprobe", "/init");
  // As under a cgroup's limit, a program may ask for more than there is, and is killed only if it uses that.
  write_control_at(AT_FDCWD, "/proc/sys/vm/overcommit_memory", "1");
  write_control_at(AT_FDCWD, "/proc/self/oom_score_adj", "-1000");
  check(::sethostname(spawner::kHostname, std::strlen(spawner::kHostname)), "set the host name");
  const rlimit files{1 << 20, 1 << 20};
  check(::setrlimit(RLIMIT_NOFILE, &files), "raise the limit on open files");
  raise_loopback();

  const std::string port = await_device("/dev/vport0p1");
  Fd line = open_at(AT_FDCWD, port, O_RDWR | O_NONBLOCK);
  ::unlink(port.c_str());
  return line;
}

Window::Window(bool has_dax)
    : has_dax_(has_dax),
      device_(has_dax ? "/dev/pmem0" : "/dev/vdc"),
      disk_(open_at(AT_FDCWD, await_device(device_), O_RDONLY)) {}

void Window::mount(const trunk::Extent& volume, const std::string& path) {
  blkpg_partition partition{.start = static_cast<long long>(volume.offset),
                            .length = static_cast<long long>(volume.bytes),
                            .pno = ++partitions_};
  blkpg_ioctl_arg request{.op = BLKPG_ADD_PARTITION, .datalen = sizeof partition, .data = &partition};
  check(::ioctl(disk_.get(), BLKPG, &request), "add a partition for a layer");
  FsContext erofs("erofs");
  erofs.flag("ro").set("source", device_ + (has_dax_ ? "p" : "") + std::to_string(partitions_));
  if (has_dax_) erofs.set("dax", "always");
  mount_at(path, erofs.mount(MOUNT_ATTR_RDONLY | MOUNT_ATTR_NODEV));
}

void mount_disks() {
  mount_at("/disk", mount_disk("/dev/vda"));
  mount_at(kSecondDisk, mount_disk("/dev/vdb"));
  ensure_directory_at(AT_FDCWD, kUpper, 0755);
  ensure_directory_at(AT_FDCWD, kWork, 0700);
  ensure_directory_at(AT_FDCWD, std::string(kSecondDisk) + "/docker", 0710);
}

Fd make_commands_group() {
  mount_at("/cgroup", FsContext("cgroup2").mount(0));
  write_control_at(AT_FDCWD, "/cgroup/cgroup.subtree_control", "+cpu +cpuset +io +memory +pids");
  const Fd group = ensure_directory_at(AT_FDCWD, kCommandsGroup, 0755);
  const Fd first = open_at(AT_FDCWD, "/proc/self/ns/cgroup", O_RDONLY);
  write_control_at(group.get(), "cgroup.procs", "0");
  check(::unshare(CLONE_NEWCGROUP), "make a cgroup namespace");
  Fd made = open_at(AT_FDCWD, "/proc/self/ns/cgroup", O_RDONLY);
  mount_at("/sys/fs/cgroup",
           FsContext("cgroup2").mount(MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC));
  check(::setns(first.get(), CLONE_NEWCGROUP), "leave a cgroup namespace");
  write_control_at(AT_FDCWD, "/cgroup/cgroup.procs", "0");
  return made;
}

}  // namespace dsec::guest
