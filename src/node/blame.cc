#include "node/blame.h"

#include <unistd.h>

#include <algorithm>
#include <array>

#include "node/original_view.h"

namespace dsec::node {
namespace {

using wire::Type;

std::string directory_above(const std::string& path) {
  const std::string whole = as_directory(path);
  return whole.substr(0, whole.rfind('/', whole.size() - 2) + 1);
}

// A move has its destination in `programs`, and a new directory its own path.
bool change_would_have_worked(const Attempt& attempt, int reason, const OriginalView& view) {
  const std::string& path = attempt.path;
  if (!attempt.programs.empty() && attempt.programs[0] == path) return view.can_write(path, S_IFDIR);
  constexpr std::array kLostWays{ENOENT, EACCES, ENOTDIR, ELOOP};
  if (std::ranges::count(kLostWays, reason) == 0) return false;
  const auto may_change = [&](const std::string& each) {
    return view.offers(directory_above(each), S_IFDIR, W_OK | X_OK);
  };
  return view.offers(path, 0, F_OK) && may_change(path) && std::ranges::all_of(attempt.programs, may_change);
}

bool file_call_would_have_worked(const Attempt& attempt, int reason, const OriginalView& view) {
  const std::string& path = attempt.path;
  switch (attempt.type) {
    case Type::read_file:
      return view.offers(path, S_IFREG, R_OK);
    case Type::change_file:
      return change_would_have_worked(attempt, reason, view);
    case Type::list_dir:
    case Type::watch_dir:
      return view.offers(path, S_IFDIR, R_OK | X_OK);
    case Type::read_tree:
      return view.offers(path, S_IFDIR, R_OK | X_OK) || view.offers(path, S_IFREG, R_OK);
    case Type::write_file:
      return !path.ends_with('/') && view.can_write(path, S_IFREG);
    case Type::write_tree:
      return view.can_write(path, S_IFDIR);
    default:
      return view.offers(path, 0, F_OK);
  }
}

bool was_within_limit(const Attempt& attempt, const OriginalView& view) {
  if (attempt.type == Type::list_dir) return !view.has_more_entries(attempt.path, wire::kMaxListedEntries);
  return attempt.max_size == wire::kUnlimited || !view.is_larger(attempt.path, attempt.max_size);
}

}  // namespace

bool Attempt::has_worker() const {
  using enum Type;
  constexpr std::array kTypes{prepare, read_file, write_file, read_tree,   write_tree,
                              stat,    list_dir,  connect,    change_file, watch_dir};
  return std::ranges::count(kTypes, type) > 0;
}

std::optional<Fault> certain_fault(const Attempt& attempt, const Error& error) {
  const int reason = error.os_error();
  switch (error.code()) {
    case Code::limit_exceeded: {
      const bool reads = attempt.type == Type::read_file || attempt.type == Type::read_tree ||
                         attempt.type == Type::list_dir;
      return reads ? std::nullopt : std::optional(Fault::request);
    }
    case Code::file_error:
      // Only exec gives EIO for what a file holds. And the agent has told a full disk from a full /dev/shm.
      if (reason == EIO) return Fault::platform;
      if (reason == ENOSPC) return Fault::sandbox;
      [[fallthrough]];
    case Code::unknown_user:
    case Code::bad_workdir:
    case Code::command_not_found:
    case Code::command_not_executable:
      return reason == ENFILE || reason == EUCLEAN ? std::optional(Fault::platform) : std::nullopt;
    case Code::process_not_found:
      return reason == EOWNERDEAD ? Fault::sandbox : Fault::request;
    default:
      return error.fault();
  }
}

bool would_have_worked(const Attempt& attempt, const Error& error, const Setting& setting, int original_root,
                       bool is_outline) {
  Account account{.uid = kSandboxIds};  // A user added since owns nothing of the images.
  try {
    // Root enters the working directory, for any user.
    account = find_account(original_root, error.code() == Code::bad_workdir ? "root" : attempt.user);
  } catch (const Error&) {
    if (error.code() == Code::unknown_user) return false;
  }
  const OriginalView view(original_root, setting, std::move(account));
  switch (error.code()) {
    case Code::unknown_user:
      return true;
    case Code::bad_workdir:
      return view.offers(attempt.path, S_IFDIR, X_OK);
    case Code::limit_exceeded:
      return was_within_limit(attempt, view);
    case Code::file_error:
      return file_call_would_have_worked(attempt, error.os_error(), view);
    default:
      return std::ranges::any_of(attempt.programs,
                                 [&](const std::string& path) { return view.can_execute(path, is_outline); });
  }
}

}  // namespace dsec::node
