#include "node/blame.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>

#include <algorithm>

#include "base/accounts.h"
#include "base/fd.h"

namespace dsec::node {
namespace {

// 0 if there is nothing at the path.
mode_t mode_at(int root, const std::string& path) {
  const Fd file = try_open_resolving(root, path, O_PATH, RESOLVE_IN_ROOT);
  struct stat status{};
  return file && ::fstat(file.get(), &status) == 0 ? status.st_mode : 0;
}

bool has_user(int root, const std::string& user) {
  try {
    find_account(root, user);
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

bool may_be_sandboxes_doing(const Error& error) {
  switch (error.code()) {
    case Code::unknown_user:
    case Code::bad_workdir:
    case Code::command_not_found:
    case Code::command_not_executable:
      return true;
    case Code::file_error:
      // A refusal may be meant for this user. The others say that the path is not what it was.
      return error.os_error() != EACCES && error.os_error() != EPERM && error.os_error() != EROFS;
    default:
      return false;
  }
}

bool images_provided(const Error& error, const Needs& needs, int original_root) {
  if (error.code() == Code::unknown_user) return has_user(original_root, needs.user);
  if (error.code() == Code::bad_workdir) return S_ISDIR(mode_at(original_root, needs.cwd));
  if (error.code() == Code::file_error) {
    const mode_t type = mode_at(original_root, needs.path) & S_IFMT;
    return type != 0 && (needs.path_type == 0 || type == needs.path_type);
  }
  return std::ranges::any_of(needs.programs, [&](const std::string& program) {
    const mode_t mode = mode_at(original_root, program);
    return S_ISREG(mode) && (mode & (needs.user == "root" ? S_IXUSR : S_IXOTH)) != 0;
  });
}

}  // namespace dsec::node
