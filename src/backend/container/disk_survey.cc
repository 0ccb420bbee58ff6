#include "backend/container/disk_survey.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include <map>
#include <string>

#include "backend/container/root_fs.h"
#include "base/error.h"
#include "base/files.h"

namespace dsec::backend {
namespace {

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

// The blocks of each, by device and inode.
using DeletedFiles = std::map<std::pair<dev_t, ino_t>, uint64_t>;

// False if there are too many to look at.
bool add_deleted_files(const std::string& links, DeletedFiles& found, size_t& entries) {
  try {
    const Fd directory = open_at(AT_FDCWD, links, O_PATH | O_DIRECTORY);
    for (const std::string& name : names_in(directory.get(), kMostSurveyed - entries)) {
      ++entries;
      struct stat status{};
      if (::fstatat(directory.get(), name.c_str(), &status, 0) == 0 && status.st_nlink == 0)
        found[{status.st_dev, status.st_ino}] = status.st_blocks;
    }
  } catch (const Error& error) {
    return error.code() != Code::limit_exceeded;  // Otherwise the process has ended.
  }
  return true;
}

}  // namespace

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
  entries_ = entries;
  if (entries > kQuicklySurveyed) stands_until_ = began + 10 * (Clock::now() - began);
}

std::optional<uint64_t> DiskSurvey::bytes() const {
  const std::lock_guard lock(mutex_);
  return bytes_;
}

bool DiskSurvey::is_small_part(int home, const std::vector<pid_t>& processes) const {
  std::unique_lock lock(mutex_);
  if (!bytes_) return false;
  uint64_t bytes = *bytes_;
  const size_t files = entries_;
  lock.unlock();

  DeletedFiles deleted;
  size_t links = 0;
  for (const pid_t process : processes) {
    for (const char* kind : {"/fd", "/map_files"}) {
      if (!add_deleted_files("/proc/" + std::to_string(process) + kind, deleted, links)) return false;
    }
  }
  for (const auto& [file, blocks] : deleted) bytes += blocks * 512;
  struct statvfs disk{};
  check(::fstatvfs(home, &disk), "measure the node's disk");
  return bytes < disk.f_blocks * disk.f_frsize / 10 &&
         (disk.f_files == 0 || files + deleted.size() < disk.f_files / 10);
}

}  // namespace dsec::backend
