#include "backend/container/disk.h"

#include <fcntl.h>
#include <linux/loop.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <vector>

#include "backend/container/fs_context.h"
#include "backend/container/loop_device.h"
#include "backend/container/root_fs.h"
#include "base/error.h"
#include "base/files.h"
#include "base/units.h"

namespace dsec::backend {
namespace {

constexpr const char* kImageFile = "disk.ext4";
constexpr const char* kDeviceFile = "disk.device";
constexpr const char* kMountPoint = "disk";

constexpr size_t kMostSurveyed = 1'000'000;
constexpr size_t kDeepestSurveyed = 128;
constexpr size_t kQuicklySurveyed = 10'000;

// The sandbox may be changing the tree, so what has gone or become a link is passed over.
std::optional<uint64_t> add_up(Fd top, size_t& entries) {
  std::vector<std::pair<Fd, std::vector<std::string>>> open;
  const auto enter = [&](Fd directory) {
    std::vector<std::string> names = names_in(directory.get(), kMostSurveyed - entries);
    entries += names.size();
    open.emplace_back(std::move(directory), std::move(names));
  };
  uint64_t bytes = 0;
  for (enter(std::move(top)); !open.empty();) {
    auto& [parent, names] = open.back();
    if (names.empty()) {
      open.pop_back();
      continue;
    }
    const std::string name = std::move(names.back());
    names.pop_back();
    struct stat status{};
    if (::fstatat(parent.get(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) < 0) continue;
    const bool is_directory = S_ISDIR(status.st_mode);
    bytes += status.st_blocks * 512 / (is_directory || status.st_nlink == 0 ? 1 : status.st_nlink);
    if (!is_directory) continue;
    if (open.size() == kDeepestSurveyed) return std::nullopt;
    Fd child(::openat(parent.get(), name.c_str(), O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
    try {
      if (child) enter(std::move(child));
    } catch (const Error& error) {
      if (error.code() == Code::limit_exceeded) entries = kMostSurveyed;
      if (error.os_error() != ENOENT) return std::nullopt;
    }
  }
  return bytes;
}

// A program that has run out of room may have removed what it was writing.
uint64_t least_room_on(const struct statvfs& disk) {
  return std::min<uint64_t>(disk.f_blocks * disk.f_frsize / 100, 64 * kMiB);
}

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
  check(::mkdirat(home, kMountPoint, 0700), "make a mount point");
  check(::move_mount(mount.get(), "", home, kMountPoint, MOVE_MOUNT_F_EMPTY_PATH), "attach the disk");
  return open_at(home, kMountPoint, O_PATH | O_DIRECTORY);
}

// Its files go first, or unmounting would write them out. Under a later node there is no mount.
void drop_limited_disk(const std::string& home) {
  const std::string path = home + "/" + kMountPoint;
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

void DiskSurvey::take(int home) {
  using Clock = std::chrono::steady_clock;
  const auto began = Clock::now();
  std::unique_lock lock(mutex_);
  if (began < stands_until_) return;
  lock.unlock();
  size_t entries = 0;
  std::optional<uint64_t> bytes;
  try {
    bytes = add_up(open_at(home, kUpperDirectory, O_PATH | O_DIRECTORY), entries);
  } catch (const Error& error) {
    if (error.code() != Code::limit_exceeded) throw;
    entries = kMostSurveyed;
  }
  lock.lock();
  bytes_ = bytes;
  if (entries > kQuicklySurveyed) stands_until_ = began + 10 * (Clock::now() - began);
}

std::optional<uint64_t> DiskSurvey::bytes() const {
  const std::lock_guard lock(mutex_);
  return bytes_;
}

bool is_nearly_full(const std::string& home) {
  struct statvfs disk{};
  return ::statvfs(home.c_str(), &disk) == 0 &&
         (disk.f_bavail * disk.f_frsize < least_room_on(disk) || (disk.f_files > 0 && disk.f_favail == 0));
}

// An overlay writes as the host's root, whose reserve statvfs can't tell from the file system's own.
bool is_crowded_out(int home, DiskSurvey& survey) {
  struct statvfs disk{};
  check(::fstatvfs(home, &disk), "measure the node's disk");
  {
    const Fd trial(::openat(home, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600));
    if (trial && ::fallocate(trial.get(), 0, 0, static_cast<off_t>(least_room_on(disk))) == 0) return false;
    if (errno != ENOSPC) return false;
  }
  survey.take(home);
  return survey.bytes().value_or(UINT64_MAX) < disk.f_blocks * disk.f_frsize / 10;
}

}  // namespace dsec::backend
