#include "image/file_pool.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"

namespace dsec::image {

FilePool::Draft::Draft(const FilePool& pool)
    : directory_(pool.directory_.get()),
      name_("draft-" + random_hex(8)),
      file_(::openat(directory_, name_.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0400)) {
  if (!file_) throw system_error("make a file in " + pool.path_);
}

FilePool::Draft::~Draft() { ::unlinkat(directory_, name_.c_str(), 0); }

void FilePool::Draft::write(std::string_view contents) {
  try {
    write_all(fd(), contents);
  } catch (const Error& error) {
    throw error.within("store a layer");
  }
}

FilePool::FilePool(std::string path, std::function<bool(const std::string&)> is_wanted)
    : path_(std::move(path)),
      directory_(ensure_directory_at(AT_FDCWD, path_, 0700)),
      is_wanted_(std::move(is_wanted)) {}

void FilePool::keep_only(const std::set<std::string>& wanted) {
  for (const std::string& name : names_in(directory_.get())) {
    if (!wanted.contains(name)) remove_tree_at(directory_.get(), name);
  }
}

FilePool::Pin FilePool::pin(const std::string& sha256) {
  auto name = std::make_unique<std::string>(sha256);
  {
    const std::lock_guard lock(mutex_);
    ++pins_[sha256];
  }
  return {name.release(), [pool = weak_from_this()](const std::string* pinned) {
            if (const auto alive = pool.lock()) alive->unpin(*pinned);
            delete pinned;
          }};
}

FilePool::Pin FilePool::publish(Draft& draft, const std::string& sha256, Durability durability) {
  Pin pinned = pin(sha256);
  const uint64_t size = check(::lseek(draft.fd(), 0, SEEK_END), "measure a layer");
  // A file that is there stays, so that all mounts share its pages. One of the wrong size is damaged.
  if (!holds(sha256, size)) {
    if (durability == Durability::durable) check(::fsync(draft.fd()), "store a layer");
    const std::lock_guard lock(mutex_);
    if (!holds(sha256, size)) {
      check(::renameat(directory_.get(), draft.name_.c_str(), directory_.get(), sha256.c_str()),
            "publish a layer");
    }
  }
  if (durability == Durability::durable) sync(sha256);
  return pinned;
}

FilePool::Pin FilePool::put(const std::string& sha256, std::string_view contents, Durability durability) {
  Pin pinned = pin(sha256);
  if (holds(sha256, contents.size())) {
    if (durability == Durability::durable) sync(sha256);
    return pinned;
  }
  Draft draft(*this);
  draft.write(contents);
  return publish(draft, sha256, durability);
}

std::optional<uint64_t> FilePool::size_of(const std::string& sha256) const {
  struct stat info{};
  if (::fstatat(directory_.get(), sha256.c_str(), &info, 0) == 0) return info.st_size;
  if (errno != ENOENT) throw system_error("look at " + path_of(sha256));
  return std::nullopt;
}

bool FilePool::is_pinned(const std::string& sha256) {
  const std::lock_guard lock(mutex_);
  return pins_.contains(sha256);
}

std::set<std::string> FilePool::pinned() {
  const std::lock_guard lock(mutex_);
  std::set<std::string> files;
  for (const auto& [file, count] : pins_) files.insert(file);
  return files;
}

void FilePool::unpin(const std::string& sha256) noexcept {
  Fd doomed;  // Freeing a large file's blocks is slow. It happens when this closes, after the unlock.
  const std::lock_guard lock(mutex_);
  const auto count = pins_.find(sha256);
  if (--count->second > 0) return;
  pins_.erase(count);
  try {
    if (is_wanted_(sha256)) return;
  } catch (const std::exception&) {
    return;  // The next start sweeps it up.
  }
  doomed.reset(::openat(directory_.get(), sha256.c_str(), O_PATH | O_CLOEXEC));
  ::unlinkat(directory_.get(), sha256.c_str(), 0);
}

// The file too, because the one that stayed may have been put as derived.
void FilePool::sync(const std::string& sha256) const {
  check(::fsync(open_at(directory_.get(), sha256, O_RDONLY).get()), "store a layer");
  check(::fsync(directory_.get()), "store a layer's name");
}

}  // namespace dsec::image
