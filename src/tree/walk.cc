#include "tree/walk.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <vector>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "tree/holes.h"
#include "tree/path.h"
#include "tree/status.h"

namespace dsec::tree {
namespace {

// A FIFO or a terminal may have been swapped in since the name was looked at.
constexpr int kReadFlags = O_RDONLY | O_NONBLOCK | O_NOCTTY;

// The name has gone, or is of another kind than a moment ago.
bool has_vanished() { return errno == ENOENT || errno == ENOTDIR || errno == ELOOP; }

uint64_t bytes_in_holes(int fd, const struct stat& info) {
  if (info.st_blocks * 512 >= info.st_size) return 0;
  // Few blocks may also mean compression, so ask where the data is.
  uint64_t holes = 0;
  for (off_t at = ::lseek(fd, 0, SEEK_HOLE); at >= 0 && at < info.st_size;) {
    const off_t data = ::lseek(fd, at, SEEK_DATA);
    holes += (data < 0 ? info.st_size : data) - at;
    at = data <= at ? -1 : ::lseek(fd, data, SEEK_HOLE);
  }
  return holes;
}

class Walker {
 public:
  Walker(const std::string& top, Sink& sink, const WalkOptions& options)
      : top_(top), sink_(sink), options_(options) {}

  void run(Fd root) {
    root_ = std::move(root);
    if (!root_) throw failure("");
    if (is_kernel_view(root_.get())) throw failure("", EPERM);
    struct stat info = status_of(root_.get(), "");
    top_is_directory_ = S_ISDIR(info.st_mode);
    if (S_ISREG(info.st_mode)) {
      root_ = try_open_resolving(AT_FDCWD, top_, kReadFlags, RESOLVE_NO_MAGICLINKS);
      if (!root_) throw failure("");
      info = status_of(root_.get(), "");
      if (!S_ISREG(info.st_mode) || is_kernel_view(root_.get())) throw failure("", EPERM);
    }
    send(std::string(top_is_directory_ ? "" : last_part_of(top_)), root_.get(), info);
    while (!levels_.empty()) step();
  }

 private:
  struct Level {
    std::string path;
    std::vector<std::string> names;
    size_t next = 0;
  };

  Error failure(std::string_view path, int os_error = errno) const {
    return file_error("read " + quote(top_is_directory_ ? join(top_, path) : top_), os_error);
  }

  struct stat status_of(int fd, std::string_view path) const {
    struct stat info{};
    if (::fstat(fd, &info) < 0) throw failure(path);
    return info;
  }

  // Only the innermost directory is open, so that depth costs no descriptors.
  void step() {
    Level& level = levels_.back();
    if (level.next < level.names.size() && !directory_) {
      directory_ = try_open_resolving(root_.get(), level.path.empty() ? "." : level.path,
                                      O_PATH | O_DIRECTORY, RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS);
      if (!directory_ && !has_vanished()) throw failure(level.path);
    }
    if (level.next == level.names.size() || !directory_) {
      levels_.pop_back();
      directory_.reset();
      return;
    }
    const std::string name = std::move(level.names[level.next++]);
    visit(name, join(level.path, name));
  }

  void visit(const std::string& name, const std::string& path) {
    if (path.size() > kLongestPath) throw failure(path, ENAMETOOLONG);
    struct stat info{};
    Fd fd;
    if (::fstatat(directory_.get(), name.c_str(), &info, AT_SYMLINK_NOFOLLOW) == 0) {
      const int flags = S_ISREG(info.st_mode) ? kReadFlags : O_PATH;
      fd.reset(::openat(directory_.get(), name.c_str(), flags | O_NOFOLLOW | O_CLOEXEC));
    }
    if (!fd) {
      if (has_vanished()) return;
      throw failure(path);
    }
    const Kind seen = kind_of(info.st_mode);
    info = status_of(fd.get(), path);
    if (kind_of(info.st_mode) != seen || (seen == Kind::file && is_kernel_view(fd.get()))) return;
    send(path, fd.get(), info);
  }

  void send(const std::string& path, int fd, const struct stat& info) {
    Entry entry = entry_of(path, info);
    if (entry.kind == Kind::socket) return;
    if (entry.kind == Kind::file) entry.size = info.st_size;
    entry.may_be_linked_to = entry.kind != Kind::directory && info.st_nlink > 1;
    if (entry.kind != Kind::directory && !sink_.wants(entry)) return;
    if (entry.may_be_linked_to) {
      const auto [first, is_new] = first_names_.try_emplace({info.st_dev, info.st_ino}, path);
      if (!is_new) return sink_.begin(as_hard_link(entry, first->second));
    }
    if (options_.xattrs) entry.xattrs = xattrs_of(fd, path);
    if (entry.kind == Kind::file) {
      holes_.spend(bytes_in_holes(fd, info), path);
    } else if (entry.kind == Kind::symlink) {
      const ssize_t length = ::readlinkat(fd, "", buffer_.data(), buffer_.size());
      if (length < 0) throw failure(path);
      entry.target.assign(buffer_.data(), length);
    } else if (entry.kind == Kind::char_device || entry.kind == Kind::block_device) {
      entry.device_major = major(info.st_rdev);
      entry.device_minor = minor(info.st_rdev);
    }
    sink_.begin(entry);
    if (entry.kind == Kind::file) send_contents(fd, entry);
    if (entry.kind == Kind::directory && !is_kernel_view(fd)) descend(fd, path);
  }

  void descend(int fd, const std::string& path) {
    try {
      levels_.push_back({path, options_.list ? options_.list(path, fd) : names_in(fd)});
    } catch (const Error& error) {
      if (error.os_error() == 0) throw;
      if (error.os_error() != ENOENT) throw failure(path, error.os_error());
    }
    directory_.reset();
  }

  static uint64_t hole_at(int fd, uint64_t offset, uint64_t size) {
    const off_t data = ::lseek(fd, static_cast<off_t>(offset), SEEK_DATA);
    if (data < 0) return errno == ENXIO ? size - offset : 0;
    return std::min<uint64_t>(data, size) - offset;
  }

  void send_contents(int fd, const Entry& entry) {
    for (uint64_t done = 0; done < entry.size;) {
      if (const uint64_t hole = options_.skip ? hole_at(fd, done, entry.size) : 0; hole > 0) {
        options_.skip(hole);
        done += hole;
        continue;
      }
      const size_t wanted = std::min<uint64_t>(buffer_.size(), entry.size - done);
      const ssize_t count = TEMP_FAILURE_RETRY(::pread(fd, buffer_.data(), wanted, done));
      if (count < 0) throw failure(entry.path);
      if (count == 0) {
        holes_.spend(entry.size - done, entry.path);
        return write_zeros(sink_, entry.size - done);
      }
      sink_.write({buffer_.data(), static_cast<size_t>(count)});
      done += count;
    }
  }

  std::map<std::string, std::string> xattrs_of(int fd, const std::string& path) {
    // The calls that take a descriptor refuse one opened with O_PATH.
    const std::string file = path_of_fd(fd);
    const ssize_t length = ::listxattr(file.c_str(), buffer_.data(), XATTR_LIST_MAX);
    if (length < 0 && errno != EOPNOTSUPP) throw failure(path);
    const std::string names(buffer_.data(), std::max<ssize_t>(length, 0));
    std::map<std::string, std::string> xattrs;
    for (const std::string_view name : split(names, '\0')) {
      if (name.empty()) continue;
      const ssize_t size =
          ::getxattr(file.c_str(), std::string(name).c_str(), buffer_.data(), XATTR_SIZE_MAX);
      if (size < 0 && errno != ENODATA) throw failure(path);
      if (size >= 0) xattrs.emplace(name, std::string(buffer_.data(), size));
    }
    return xattrs;
  }

  const std::string& top_;
  Sink& sink_;
  const WalkOptions& options_;
  bool top_is_directory_ = false;
  Fd root_;
  Fd directory_;  // That of levels_.back(), or empty until it is needed again.
  std::vector<Level> levels_;
  std::map<std::pair<dev_t, ino_t>, std::string> first_names_;
  HoleBudget holes_;
  std::vector<char> buffer_ = std::vector<char>(128 * kKiB);
};

}  // namespace

void walk(const std::string& path, Sink& sink, const WalkOptions& options) {
  Walker(path, sink, options).run(try_open_resolving(AT_FDCWD, path, O_PATH, RESOLVE_NO_MAGICLINKS));
}

void walk(Fd directory, const std::string& name, Sink& sink, const WalkOptions& options) {
  Walker(name, sink, options).run(std::move(directory));
}

}  // namespace dsec::tree
