#include "backend/container/disk.h"

#include <fcntl.h>
#include <linux/loop.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>

#include "backend/container/loop_device.h"
#include "backend/container/root_fs.h"
#include "base/error.h"
#include "base/files.h"
#include "base/fs_context.h"
#include "base/units.h"

namespace dsec::backend {
namespace {

constexpr const char* kImageFile = "disk.ext4";
constexpr const char* kDeviceFile = "disk.device";
constexpr const char* kDiskMountPoint = "disk";

}  // namespace

Fd make_limited_disk(int home, uint64_t limit, BlankDisks& blanks) {
  const Fd image = open_at(home, kImageFile, O_RDWR | O_CREAT | O_EXCL | O_NOATIME, 0600);
  blanks.write(image.get(), limit);
  // Direct, or all that the sandbox writes would be cached twice.
  const LoopDevice device = attach_loop_device(image.get(), LO_FLAGS_DIRECT_IO, kDiskBlockBytes);
  write_all(open_at(home, kDeviceFile, O_WRONLY | O_CREAT, 0600).get(), device.name);
  const Fd mount = FsContext("ext4")
                       .set("source", path_of_fd(device.fd.get()))
                       .set("errors", "continue")
                       .flag("nobarrier")
                       .flag("noinit_itable")  // These two would fill the file and the memory unasked.
                       .flag("no_prefetch_block_bitmaps")
                       .mount(MOUNT_ATTR_NODEV | MOUNT_ATTR_NOSUID);
  // Before Linux 6.15, overlayfs takes no layer from a mount that is attached nowhere.
  check(::mkdirat(home, kDiskMountPoint, 0700), "make a mount point");
  check(::move_mount(mount.get(), "", home, kDiskMountPoint, MOVE_MOUNT_F_EMPTY_PATH), "attach the disk");
  return open_at(home, kDiskMountPoint, O_PATH | O_DIRECTORY);
}

// A device that is mounted already gives the same file system.
Fd reopen_limited_disk(int home) {
  if (exists_at(home, std::string(kDiskMountPoint) + "/" + kUpperDirectory))
    return open_at(home, kDiskMountPoint, O_PATH | O_DIRECTORY);
  return FsContext("ext4")
      .set("source", "/dev/" + read_file_at(home, kDeviceFile))
      .mount(MOUNT_ATTR_NODEV | MOUNT_ATTR_NOSUID);
}

// Its files go first, or unmounting would write them out. Under a later node there is no mount.
void drop_limited_disk(const std::string& home) {
  const std::string path = home + "/" + kDiskMountPoint;
  if (!exists_at(AT_FDCWD, path)) return;
  try {
    remove_tree_at(AT_FDCWD, path + "/" + kUpperDirectory);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a damaged disk goes as a whole.
  }
  ::umount2(path.c_str(), MNT_DETACH);
}

uint64_t bytes_on_limited_disk(int root) {
  struct statvfs disk{};
  check(::fstatvfs(root, &disk), "measure the sandbox's disk");
  return (disk.f_blocks - disk.f_bfree) * disk.f_frsize;
}

// On a volatile overlay fsync writes nothing, and fails for good once file data below has been lost. ext4
// counts the failures of its own blocks.
bool has_lost_writes(int home, int root) {
  return ::fsync(root) < 0 ||
         read_number_at(AT_FDCWD, "/sys/fs/ext4/" + read_file_at(home, kDeviceFile) + "/errors_count") > 0;
}

}  // namespace dsec::backend
