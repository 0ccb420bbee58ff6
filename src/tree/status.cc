#include "tree/status.h"

#include <linux/magic.h>
#include <sys/statfs.h>

namespace dsec::tree {

Kind kind_of(mode_t mode) {
  if (S_ISREG(mode)) return Kind::file;
  if (S_ISDIR(mode)) return Kind::directory;
  if (S_ISLNK(mode)) return Kind::symlink;
  if (S_ISFIFO(mode)) return Kind::fifo;
  if (S_ISCHR(mode)) return Kind::char_device;
  return S_ISBLK(mode) ? Kind::block_device : Kind::socket;
}

Entry entry_of(std::string path, const struct stat& status) {
  return {.path = std::move(path),
          .kind = kind_of(status.st_mode),
          .mode = status.st_mode & ALLPERMS,
          .uid = status.st_uid,
          .gid = status.st_gid,
          .mtime_seconds = status.st_mtim.tv_sec,
          .mtime_nanoseconds = static_cast<uint32_t>(status.st_mtim.tv_nsec)};
}

bool is_kernel_view(int fd) {
  struct statfs info{};
  return ::fstatfs(fd, &info) == 0 && (info.f_type == PROC_SUPER_MAGIC || info.f_type == SYSFS_MAGIC);
}

}  // namespace dsec::tree
