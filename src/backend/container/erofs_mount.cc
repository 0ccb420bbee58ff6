#include "backend/container/erofs_mount.h"

#include <fcntl.h>
#include <linux/loop.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/utsname.h>

#include <algorithm>

#include "backend/container/loop_device.h"
#include "base/fs_context.h"
#include "base/text.h"

namespace dsec::backend {
namespace {

constexpr unsigned long kReadAheadSectors = 256;  // 128 KiB, as in a mount by file.

Fd attach_to_loop(const Device& backing) {
  uint32_t flags = LO_FLAGS_READ_ONLY;
  if (backing.is_on_demand) {
    // Otherwise it reads one page at a time, and a read that waits for the store holds up those behind it.
    check(::fcntl(backing.file.get(), F_SETFL, O_DIRECT), "ask for direct reads");
    flags |= LO_FLAGS_DIRECT_IO;
  }
  return attach_loop_device(backing.file.get(), flags).fd;
}

// By descriptor, because the kernel takes only short paths here, and shows them to sandboxes.
Fd mount_devices(const std::vector<Device>& devices) {
  FsContext context("erofs");
  context.flag("ro").set("source", path_of_fd(devices[0].file.get()));
  for (size_t i = 1; i < devices.size(); ++i) context.set("device", path_of_fd(devices[i].file.get()));
  return context.mount(MOUNT_ATTR_RDONLY | MOUNT_ATTR_NODEV);
}

// FUSE splits a long read, and it comes back short if a later part fails. Before Linux 7.0, EROFS on a file
// fills the rest with zeros, and caches them. A loop device fails the read.
bool pads_short_reads() {
  utsname host{};
  ::uname(&host);
  return parse_number<int>(split(host.release, '.')[0]).value_or(0) < 7;
}

Fd mount_unmapped(const std::vector<Device>& devices, bool force_loop_devices) {
  const bool is_on_demand = std::ranges::any_of(devices, &Device::is_on_demand);
  try {
    if (!force_loop_devices && !(is_on_demand && pads_short_reads())) return mount_devices(devices);
  } catch (const Error& error) {
    if (error.os_error() != ENOTBLK && error.os_error() != EINVAL) throw;
  }
  std::vector<Device> loops;
  loops.reserve(devices.size());
  for (const Device& device : devices) loops.push_back({attach_to_loop(device)});
  // Files take their read-ahead from the first device, where it may be some MiB: all of it would be fetched.
  if (is_on_demand) {
    check(::ioctl(loops[0].file.get(), BLKRASET, kReadAheadSectors), "set a loop device's read-ahead");
  }
  return mount_devices(loops);
}

}  // namespace

Fd mount_volume(const std::vector<Device>& devices, int id_map, bool force_loop_devices) {
  Fd mount = mount_unmapped(devices, force_loop_devices);
  mount_attr shifted{.attr_set = MOUNT_ATTR_IDMAP, .userns_fd = static_cast<uint64_t>(id_map)};
  check(::mount_setattr(mount.get(), "", AT_EMPTY_PATH, &shifted, sizeof shifted), "idmap a layer");
  return mount;
}

}  // namespace dsec::backend
