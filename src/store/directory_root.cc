#include "store/directory_root.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <tuple>

#include "base/files.h"
#include "base/on_failure.h"
#include "base/text.h"
#include "base/units.h"
#include "store/marker.h"

namespace dsec::store {
namespace {

constexpr int kDirectory = O_RDONLY | O_DIRECTORY;
constexpr uint64_t kBetweenSyncs = 64 * kMiB;  // So that no one fsync outlasts a caller's patience.

std::string parent_of(const std::string& key) {
  const size_t slash = key.rfind('/');
  return slash == std::string::npos ? "." : key.substr(0, slash);
}

// NFS and FUSE would answer from their caches, even of a file that another node has removed.
std::optional<struct statx> examine(int directory, const std::string& key, int flags = AT_STATX_FORCE_SYNC) {
  struct statx status{};
  if (::statx(directory, key.c_str(), flags, STATX_BASIC_STATS, &status) == 0) return status;
  if (errno == ENOENT) return std::nullopt;
  throw system_error("examine " + key);
}

// The kernel remembers that a name is missing. NFS forgets when it sees that the directory has changed, and
// FUSE when the name is to be created. No directory can be linked, so nothing is.
void look_up_afresh(int root, const std::string& key) {
  if (key == ".") return;
  look_up_afresh(root, parent_of(key));
  examine(root, parent_of(key));
  std::ignore = ::linkat(root, ".", root, key.c_str(), 0);
}

// A collector must not overlook what a listing shows.
void doubt_missing(int directory, const std::vector<std::string>& missing) {
  for (const std::string& name : names_in(directory)) {
    if (std::ranges::binary_search(missing, name)) throw Transient(name + " is listed, but not found");
  }
}

}  // namespace

DirectoryRoot::DirectoryRoot(const std::string& path, const BoundedCalls::Headway& headway)
    : path_(path), headway_(headway), root_(::open(path.c_str(), kDirectory | O_CLOEXEC)) {
  if (!root_ && errno != ENOENT) throw system_error("open it");
}

Fd DirectoryRoot::open_existing(const std::string& key, int flags) const {
  if (!root_) return {};
  Fd file(::openat(root_.get(), key.c_str(), flags | O_CLOEXEC));
  if (!file && errno == ENOENT) {
    look_up_afresh(root_.get(), key);
    file.reset(::openat(root_.get(), key.c_str(), flags | O_CLOEXEC));
  }
  if (!file && errno != ENOENT) throw system_error("open " + key);
  return file;
}

std::optional<std::string> DirectoryRoot::read(const std::string& key, uint64_t at, uint64_t size) const {
  const Fd file = open_existing(key, O_RDONLY);
  if (!file) return std::nullopt;
  struct stat status{};
  check(::fstat(file.get(), &status), "examine " + key);
  const uint64_t length = status.st_size;
  std::string contents(std::min(size, length - std::min(at, length)), '\0');
  for (size_t filled = 0; filled < contents.size();) {
    if (filled > 0) headway_();
    const size_t count =
        check(::pread(file.get(), &contents[filled], std::min(kMiB, contents.size() - filled), at + filled),
              "read " + key);
    if (count == 0) throw Transient(key + " was removed while it was read");
    filled += count;
  }
  return contents;
}

std::optional<Listed> DirectoryRoot::stat(const std::string& key) const {
  const auto status = open_existing(key, O_PATH) ? examine(root_.get(), key) : std::nullopt;
  if (!status || !S_ISREG(status->stx_mode) || status->stx_nlink == 0) return std::nullopt;
  return Listed{key, status->stx_size, status->stx_mtime.tv_sec};
}

void DirectoryRoot::list_into(std::vector<Listed>& found, int directory, const std::string& key) const {
  std::vector<std::string> missing;
  for (const std::string& name : names_in(directory)) {
    headway_();
    // NFS keeps a removed file that is open under such a name.
    if (name.starts_with('.')) continue;
    const auto status = examine(directory, name, AT_SYMLINK_NOFOLLOW);
    if (!status) {
      missing.push_back(name);
    } else if (!S_ISDIR(status->stx_mode)) {
      found.push_back({key + "/" + name, status->stx_size, status->stx_mtime.tv_sec});
    } else if (const Fd below = open_existing(key + "/" + name, kDirectory)) {
      list_into(found, below.get(), key + "/" + name);
    }
  }
  if (!missing.empty()) doubt_missing(directory, missing);
}

std::vector<Listed> DirectoryRoot::list(const std::string& directory) const {
  std::vector<Listed> found;
  if (const Fd opened = open_existing(directory, kDirectory)) {
    list_into(found, opened.get(), directory);
  }
  std::ranges::sort(found, {}, &Listed::key);
  return found;
}

Fd DirectoryRoot::ensure_directory(const std::string& key) const {
  if (Fd existing = open_existing(key, kDirectory)) return existing;
  if (key == ".") throw Transient("it was removed");
  const Fd parent = ensure_directory(parent_of(key));
  Fd made = ensure_directory_at(root_.get(), key, 0777);
  check(::fsync(parent.get()), "sync the directory of " + key);
  return made;
}

void DirectoryRoot::write(const std::string& key, const std::function<std::string_view(uint64_t at)>& next) {
  if (!root_) {
    headway_();
    std::error_code ignored;  // mkdir then names the cause.
    std::filesystem::create_directories(std::filesystem::path(path_).parent_path(), ignored);
    root_ = ensure_directory_at(AT_FDCWD, path_, 0700);
  }
  const Fd temporaries = ensure_directory("tmp");
  const std::string name = random_hex(32);
  Fd file = open_at(temporaries.get(), name, O_WRONLY | O_CREAT | O_EXCL, 0666);
  const OnFailure remove_it([&] { ::unlinkat(temporaries.get(), name.c_str(), 0); });
  uint64_t written = 0;
  for (std::string_view piece; !(piece = next(written)).empty();) {
    write_all(file.get(), piece);
    written += piece.size();
    if (written % kBetweenSyncs < piece.size()) check(::fsync(file.get()), "sync " + key);
    if (written >= kMiB) headway_();
  }
  // On 3FS, fdatasync would not publish the length.
  check(::fsync(file.get()), "sync " + key);
  check(::close(file.release()), "close " + key);
  const Fd parent = ensure_directory(parent_of(key));
  headway_();
  check(::renameat(temporaries.get(), name.c_str(), root_.get(), key.c_str()), "rename a file to " + key);
  check(::fsync(parent.get()), "sync the directory of " + key);
}

void DirectoryRoot::remove(const std::string& key) const {
  const Fd parent = open_existing(parent_of(key), kDirectory);
  if (!parent) return;
  headway_();
  if (::unlinkat(root_.get(), key.c_str(), 0) < 0 && errno != ENOENT) throw system_error("remove " + key);
  check(::fsync(parent.get()), "sync the directory of " + key);
  // Fails unless that was the last. A writer who loses a directory to this tries again.
  for (std::string up = parent_of(key); parent_of(up) != "."; up = parent_of(up)) {
    if (::unlinkat(root_.get(), up.c_str(), AT_REMOVEDIR) < 0) break;
  }
}

}  // namespace dsec::store
