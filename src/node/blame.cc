#include "node/blame.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <optional>

#include "base/accounts.h"
#include "base/fd.h"
#include "base/text.h"

namespace dsec::node {
namespace {

using wire::Type;

// The original root, as one user would have found it.
class View {
 public:
  View(int root, Account account) : root_(root), account_(std::move(account)) {}

  // `type` is an S_IF* value, or 0 for any. `rights` are R_OK and its kin.
  bool offers(const std::string& path, mode_t type, int rights) const {
    const auto status = find(path, 0);
    return status && (type == 0 || (status->st_mode & S_IFMT) == type) && allows(*status, rights) &&
           can_reach(path);
  }

  // The same, or else whether it could have been made, parents and all.
  bool offers_or_makes(std::string path, mode_t type) const {
    if (find(path, O_NOFOLLOW)) return offers(path, type, W_OK);
    if (std::ranges::any_of(split(path, '/'), [](std::string_view name) { return name.size() > NAME_MAX; }))
      return false;
    while (errno == ENOENT && !path.empty()) {
      path.resize(path.rfind('/'));
      if (find(path + "/", 0)) return offers(path + "/", S_IFDIR, W_OK | X_OK) && !is_mount_point(path);
    }
    return false;
  }

 private:
  std::optional<struct stat> find(const std::string& path, int flags) const {
    const Fd file = try_open_resolving(root_, path, O_PATH | flags, RESOLVE_IN_ROOT);
    struct stat status{};
    if (!file || ::fstat(file.get(), &status) < 0) return std::nullopt;
    return status;
  }

  // The images have only empty directories there.
  static bool is_mount_point(const std::string& path) {
    return path == "/proc" || path == "/sys" || path == "/dev";
  }

  bool allows(const struct stat& status, int rights) const {
    if (account_.uid == 0)
      return (rights & X_OK) == 0 || S_ISDIR(status.st_mode) || (status.st_mode & 0111) != 0;
    const bool is_owner = status.st_uid - kFirstHostId == account_.uid;
    const bool is_member = std::ranges::count(account_.groups, status.st_gid - kFirstHostId) > 0;
    const int shift = is_owner ? 6 : is_member ? 3 : 0;
    return (static_cast<int>(status.st_mode >> shift) & rights) == rights;
  }

  bool can_reach(const std::string& path) const {
    for (size_t end = 0; (end = path.find('/', end + 1)) != std::string::npos;) {
      const auto status = find(path.substr(0, end), 0);
      if (!status || !allows(*status, X_OK)) return false;
    }
    return true;
  }

  int root_;
  Account account_;
};

bool file_call_would_have_worked(const Attempt& attempt, const View& view) {
  const std::string& path = attempt.path;
  switch (attempt.type) {
    case Type::read_file:
      return view.offers(path, S_IFREG, R_OK);
    case Type::list_dir:
      return view.offers(path, S_IFDIR, R_OK | X_OK);
    case Type::read_tree:
      return view.offers(path, S_IFDIR, R_OK | X_OK) || view.offers(path, S_IFREG, R_OK);
    case Type::write_file:
      return !path.ends_with('/') && view.offers_or_makes(path, S_IFREG);
    case Type::write_tree:
      return view.offers_or_makes(path, S_IFDIR);
    default:
      return view.offers(path, 0, F_OK);
  }
}

}  // namespace

bool may_be_sandboxes_doing(const Error& error) {
  switch (error.code()) {
    case Code::unknown_user:
    case Code::bad_workdir:
    case Code::command_not_found:
    case Code::command_not_executable:
    case Code::file_error:
      return true;
    default:
      return false;
  }
}

bool would_have_worked(const Attempt& attempt, const Error& error, int original_root) {
  // Root enters the working directory, for any user.
  if (error.code() == Code::bad_workdir) return View(original_root, {}).offers(attempt.path, S_IFDIR, X_OK);
  Account account{.uid = kSandboxIds};  // A user added since owns nothing of the images.
  try {
    account = find_account(original_root, attempt.user);
  } catch (const Error&) {
    if (error.code() == Code::unknown_user) return false;
  }
  if (error.code() == Code::unknown_user) return true;
  const View view(original_root, std::move(account));
  if (attempt.type != Type::run) return file_call_would_have_worked(attempt, view);
  return std::ranges::any_of(attempt.programs,
                             [&](const std::string& path) { return view.offers(path, S_IFREG, X_OK); });
}

}  // namespace dsec::node
