#include "agent/paths.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include "base/error.h"
#include "base/text.h"
#include "tree/status.h"

namespace dsec::agent {

Fd open_path(const std::string& path, int flags) {
  Fd file = try_open_resolving(AT_FDCWD, path, flags, RESOLVE_NO_MAGICLINKS, 0644);
  if (!file) throw file_error("open " + quote(path));
  if (tree::is_kernel_view(file.get())) {
    throw Error(Code::file_error,
                "open " + quote(path) + ": file calls don't reach /proc or /sys; use a command", EACCES);
  }
  return file;
}

Fd open_regular(const std::string& path, int flags) {
  Fd file = open_path(path, flags | O_NONBLOCK | O_NOCTTY);
  struct stat status{};
  check(::fstat(file.get(), &status), "stat");
  if (S_ISDIR(status.st_mode)) throw file_error("open " + quote(path), EISDIR);
  if (!S_ISREG(status.st_mode)) {
    throw Error(Code::file_error, "open " + quote(path) + ": not a regular file", EINVAL);
  }
  return file;
}

bool make_directories(const std::string& path) {
  if (try_open_resolving(AT_FDCWD, path, O_PATH | O_DIRECTORY, RESOLVE_NO_MAGICLINKS)) return false;
  for (size_t end = 0; end != std::string::npos;) {
    end = path.find('/', end + 1);
    const std::string prefix = path.substr(0, end);
    if (::mkdir(prefix.c_str(), 0755) < 0 && errno != EEXIST) {
      throw file_error("make directory " + quote(prefix));
    }
  }
  open_path(path, O_PATH | O_DIRECTORY);
  return true;
}

bool is_on_disk(int file) {
  struct statfs system{};
  return ::fstatfs(file, &system) == 0 && system.f_type == OVERLAYFS_SUPER_MAGIC;
}

bool is_on_disk(std::string path) {
  struct statfs system{};
  while (::statfs(path.empty() ? "/" : path.c_str(), &system) < 0 && !path.empty()) {
    // A dangling link may lead anywhere, so its parent says nothing.
    if (struct stat link{}; ::lstat(path.c_str(), &link) == 0) return false;
    path.resize(path.rfind('/'));
  }
  return system.f_type == OVERLAYFS_SUPER_MAGIC;
}

}  // namespace dsec::agent
