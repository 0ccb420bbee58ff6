#include "backend/container/erofs_mount.h"

#include <fcntl.h>
#include <linux/loop.h>
#include <sys/ioctl.h>
#include <sys/mount.h>

#include <vector>

#include "backend/container/fs_context.h"

namespace dsec::backend {
namespace {

Fd attach_loop_device(int file) {
  const Fd control(::open("/dev/loop-control", O_RDWR | O_CLOEXEC));
  if (!control) {
    throw Error(Code::missing_feature,
                system_error("layers need loop devices here: /dev/loop-control").what());
  }
  loop_config config{.fd = static_cast<uint32_t>(file)};
  config.info.lo_flags = LO_FLAGS_READ_ONLY | LO_FLAGS_AUTOCLEAR;
  // Asking for a free device doesn't reserve it.
  constexpr int kAttempts = 100;
  for (int attempt = 1;; ++attempt) {
    const int number = check(::ioctl(control.get(), LOOP_CTL_GET_FREE), "find a free loop device");
    Fd device = open_at(AT_FDCWD, "/dev/loop" + std::to_string(number), O_RDONLY);
    if (::ioctl(device.get(), LOOP_CONFIGURE, &config) == 0) return device;
    if (errno != EBUSY || attempt == kAttempts) throw system_error("set up a loop device");
  }
}

// By descriptor, because the kernel takes only short paths here, and shows them to sandboxes.
Fd mount_devices(const std::vector<Fd>& devices) {
  FsContext context("erofs");
  context.flag("ro").set("source", path_of_fd(devices[0].get()));
  for (size_t i = 1; i < devices.size(); ++i) context.set("device", path_of_fd(devices[i].get()));
  return context.mount(MOUNT_ATTR_RDONLY | MOUNT_ATTR_NODEV);
}

Fd mount_unmapped(const image::Volume& volume, bool force_loop_devices) {
  std::vector<Fd> devices;
  devices.push_back(open_at(AT_FDCWD, volume.metadata_path, O_RDONLY));
  for (const auto& blob : volume.blobs)
    devices.push_back(open_at(AT_FDCWD, std::get<std::string>(blob), O_RDONLY));
  try {
    if (!force_loop_devices) return mount_devices(devices);
  } catch (const Error& error) {
    if (error.os_error() != ENOTBLK && error.os_error() != EINVAL) throw;
  }
  for (Fd& device : devices) device = attach_loop_device(device.get());
  return mount_devices(devices);
}

}  // namespace

Fd mount_volume(const image::Volume& volume, int id_map, bool force_loop_devices) {
  Fd mount = mount_unmapped(volume, force_loop_devices);
  mount_attr shifted{.attr_set = MOUNT_ATTR_IDMAP, .userns_fd = static_cast<uint64_t>(id_map)};
  check(::mount_setattr(mount.get(), "", AT_EMPTY_PATH, &shifted, sizeof shifted), "idmap a layer");
  return mount;
}

}  // namespace dsec::backend
