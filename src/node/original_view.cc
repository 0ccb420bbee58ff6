#include "node/original_view.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <filesystem>

#include "base/files.h"
#include "base/text.h"
#include "node/executables.h"

namespace dsec::node {
namespace {

namespace fs = std::filesystem;

constexpr int kMaxInterpreters = 5;  // In a chain, as in the kernel.
constexpr uint64_t kTarBlockBytes = 512;

}  // namespace

std::string as_directory(const std::string& path) { return fs::path(path + "/").lexically_normal(); }

bool is_under_mount_point(const std::string& path) {
  const std::string normal = as_directory(path);
  return normal.starts_with("/dev/") || normal.starts_with("/proc/") || normal.starts_with("/sys/");
}

Fd OriginalView::open(const std::string& path, int flags) const {
  return try_open_resolving(root_, path, flags, RESOLVE_IN_ROOT);
}

std::optional<struct stat> OriginalView::find(const std::string& path, int flags) const {
  struct stat status{};
  if (const Fd file = open(path, O_PATH | flags); file && ::fstat(file.get(), &status) == 0) return status;
  if (errno != ENOENT || !as_directory(setting_.workdir).starts_with(as_directory(path))) return std::nullopt;
  const bool is_workdir = as_directory(path) == as_directory(setting_.workdir);
  status.st_mode = S_IFDIR | 0755;
  status.st_uid = status.st_gid = kFirstHostId;
  if (is_workdir) status.st_uid += find_account(root_, setting_.user).uid;
  return status;
}

bool OriginalView::allows(const struct stat& status, int rights) const {
  if (account_.uid == 0)
    return (rights & X_OK) == 0 || S_ISDIR(status.st_mode) || (status.st_mode & 0111) != 0;
  const bool is_owner = status.st_uid - kFirstHostId == account_.uid;
  const bool is_member = std::ranges::count(account_.groups, status.st_gid - kFirstHostId) > 0;
  const int shift = is_owner ? 6 : is_member ? 3 : 0;
  return (static_cast<int>(status.st_mode >> shift) & rights) == rights;
}

bool OriginalView::offers(const std::string& path, mode_t type, int rights) const {
  for (size_t end = 0; (end = path.find('/', end + 1)) != std::string::npos;) {
    const auto parent = find(path.substr(0, end));
    if (!parent || !allows(*parent, X_OK)) return false;
  }
  const auto status = find(path);
  return status && (type == 0 || (status->st_mode & S_IFMT) == type) && allows(*status, rights);
}

bool OriginalView::can_write(std::string path, mode_t type) const {
  if (std::ranges::any_of(split(path, '/'), [](std::string_view name) { return name.size() > NAME_MAX; }))
    return false;
  if (find(path, O_NOFOLLOW)) return offers(path, type, W_OK);
  while (!path.empty()) {
    path.resize(path.rfind('/'));
    if (find(path + "/.") || find(path, O_NOFOLLOW))
      return offers(path + "/.", S_IFDIR, W_OK | X_OK) && !is_under_mount_point(path);
  }
  return false;
}

bool OriginalView::can_execute(std::string path, bool is_outline) const {
  for (int depth = 0; depth < kMaxInterpreters && offers(path, S_IFREG, X_OK); ++depth) {
    const Fd file = open(path, O_RDONLY);
    if (std::array<char, 1> first{}; is_outline && read_full_at(file.get(), first, 0) == 1 && first[0] == 0)
      return true;
    const auto interpreter = interpreter_of(file.get());
    if (!interpreter || interpreter->empty()) return interpreter.has_value();
    path = *interpreter;
  }
  return false;
}

bool OriginalView::is_larger(const std::string& path, uint64_t bytes) const {
  const Fd top = open(path, O_PATH);
  if (!top) return false;
  const fs::path place = path_of_fd(top.get());
  if (!fs::is_directory(place)) return fs::is_regular_file(place) && fs::file_size(place) > bytes;
  uint64_t total = 0;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(place)) {
    total += kTarBlockBytes + (!entry.is_symlink() && entry.is_regular_file() ? entry.file_size() : 0);
    if (total > bytes) return true;
  }
  return false;
}

bool OriginalView::has_more_entries(const std::string& path, size_t count) const {
  const Fd directory = open(path, O_PATH | O_DIRECTORY);
  return directory && names_in(directory.get()).size() > count;
}

}  // namespace dsec::node
