#include "agent/file_changes.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/paths.h"
#include "base/files.h"
#include "base/text.h"

namespace dsec::agent {
namespace {

constexpr size_t kMostPendingNames = 1'000'000;  // Workers are outside the sandbox's memory limit.

struct NameInParent {
  Fd parent;
  std::string name;
};

NameInParent open_parent_of(const std::string& path) {
  const std::string trimmed = path.substr(0, path.find_last_not_of('/') + 1);
  const size_t start = trimmed.rfind('/') + 1;
  std::string name = trimmed.substr(start);
  if (name.empty() || name == "." || name == "..")
    throw Error(Code::invalid_argument, "the path must end in a name, and " + quote(path) + " does not");
  return {open_path(trimmed.substr(0, start), O_PATH | O_DIRECTORY), std::move(name)};
}

// Commands may be changing the tree, and may nest it without end. So this holds one descriptor, follows no
// link, enters no mount, and checks that each step up leads back.
class Remover {
 public:
  Remover(NameInParent top, const std::string& path)
      : what_("remove " + quote(path)), current_(std::move(top.parent)) {
    levels_.push_back({inode(), {std::move(top.name)}});
  }

  void run(bool is_recursive) {
    while (!levels_.front().names.empty()) {
      if (levels_.back().names.empty()) leave();
      const char* const name = levels_.back().names.back().c_str();
      if (::unlinkat(current_.get(), name, 0) == 0 || errno == ENOENT ||
          (errno == EISDIR && ::unlinkat(current_.get(), name, AT_REMOVEDIR) == 0)) {
        levels_.back().names.pop_back();
        levels_.back().has_emptied_last = false;
        --pending_;
      } else if (errno == ENOTEMPTY && is_recursive && !levels_.back().has_emptied_last) {
        enter(name);
      } else {
        throw file_error(what_);
      }
    }
  }

 private:
  struct Level {
    ino_t inode;
    std::vector<std::string> names;
    bool has_emptied_last = false;
  };

  ino_t inode() const {
    struct stat status{};
    check(::fstat(current_.get(), &status), "stat");
    return status.st_ino;
  }

  void step_to(const char* name) {
    Fd next =
        try_open_resolving(current_.get(), name, O_PATH | O_DIRECTORY, RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV);
    if (!next) throw file_error(what_);
    current_ = std::move(next);
  }

  void enter(const char* name) {
    step_to(name);
    try {
      levels_.push_back({inode(), names_in(current_.get(), kMostPendingNames - pending_)});
    } catch (const Error& error) {
      if (error.code() != Code::limit_exceeded) throw file_error(what_, error.os_error());
      throw Error(Code::limit_exceeded, what_ + ": a directory there has over a million entries");
    }
    pending_ += levels_.back().names.size();
  }

  void leave() {
    levels_.pop_back();
    step_to("..");
    if (inode() != levels_.back().inode)
      throw Error(Code::sandbox_interfered, what_ + ": a command moved a part of it meanwhile");
    levels_.back().has_emptied_last = true;
  }

  std::string what_;
  Fd current_;
  std::vector<Level> levels_;
  size_t pending_ = 1;
};

bool remove_path(const std::string& path, bool is_recursive) {
  NameInParent top;
  try {
    top = open_parent_of(path);
  } catch (const Error& error) {
    if (error.os_error() != ENOENT) throw;
    return false;
  }
  struct stat status{};
  if (::fstatat(top.parent.get(), top.name.c_str(), &status, AT_SYMLINK_NOFOLLOW) < 0 && errno == ENOENT)
    return false;
  Remover(std::move(top), path).run(is_recursive);
  return true;
}

void move_path(const std::string& path, const std::string& destination) {
  const NameInParent from = open_parent_of(path);
  const NameInParent to = open_parent_of(destination);
  if (::renameat(from.parent.get(), from.name.c_str(), to.parent.get(), to.name.c_str()) < 0)
    throw file_error("move " + quote(path) + " to " + quote(destination));
}

}  // namespace

bool change_file(const wire::FileRequest& request) {
  switch (request.change) {
    case wire::FileRequest::Change::remove:
      return remove_path(request.path, request.is_recursive);
    case wire::FileRequest::Change::move:
      move_path(request.path, request.destination);
      return true;
    case wire::FileRequest::Change::make_directory:
      return make_directories(request.path);
  }
  throw Error(Code::unsupported, "this sandbox was started by an older dsec, which lacks that change");
}

}  // namespace dsec::agent
