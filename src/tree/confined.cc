#include "tree/confined.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>

#include <cerrno>

#include "base/text.h"

namespace dsec::tree {
namespace {

constexpr int kFlags = O_PATH | O_DIRECTORY;

bool same_directory(int one, int other) {
  struct stat first{};
  struct stat second{};
  return ::fstat(one, &first) == 0 && ::fstat(other, &second) == 0 && first.st_dev == second.st_dev &&
         first.st_ino == second.st_ino;
}

// RESOLVE_BENEATH can't answer this: it refuses every absolute link, such as /var/run -> /run.
bool lies_inside(int root, int directory) {
  constexpr int kMostSteps = 4096;
  Fd held;
  for (int step = 0; step < kMostSteps; ++step) {
    if (same_directory(root, directory)) return true;
    Fd parent(::openat(directory, "..", kFlags | O_CLOEXEC));
    if (!parent || same_directory(parent.get(), directory)) return false;
    held = std::move(parent);
    directory = held.get();
  }
  return false;
}

}  // namespace

Fd try_enter(int root, int parent, const std::string& name) {
  Fd directory = try_open_resolving(parent, name, kFlags, RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS);
  if (directory || errno != ELOOP) return directory;
  directory = try_open_resolving(parent, name, kFlags, RESOLVE_NO_MAGICLINKS);
  if (directory && lies_inside(root, directory.get())) return directory;
  // A lack of descriptors or memory says nothing about the link.
  if (errno != EMFILE && errno != ENFILE && errno != ENOMEM) errno = ELOOP;
  return {};
}

Fd try_enter_path(int root, std::string_view path) {
  Fd directory = try_open_resolving(root, path.empty() ? "." : std::string(path), kFlags,
                                    RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS);
  if (directory || errno != ELOOP) return directory;
  for (const std::string_view part : split(path, '/')) {
    directory = try_enter(root, directory ? directory.get() : root, std::string(part));
    if (!directory) break;
  }
  return directory;
}

}  // namespace dsec::tree
