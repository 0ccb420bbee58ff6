#include "tree/changes.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include <cstring>
#include <optional>

#include "base/accounts.h"
#include "base/error.h"
#include "base/files.h"
#include "tree/acl.h"
#include "tree/path.h"
#include "tree/relay.h"
#include "tree/walk.h"

namespace dsec::tree {
namespace {

uint32_t id_inside(uint32_t host_id) { return host_id >= kFirstHostId ? host_id - kFirstHostId : host_id; }

void shift_acl(std::string& acl) {
  posix_acl_xattr_entry rule{};
  for (size_t at = sizeof(posix_acl_xattr_header); at + sizeof rule <= acl.size(); at += sizeof rule) {
    std::memcpy(&rule, &acl[at], sizeof rule);
    if ((rule.e_tag & (ACL_USER | ACL_GROUP)) != 0) rule.e_id = id_inside(rule.e_id);
    std::memcpy(&acl[at], &rule, sizeof rule);
  }
}

// Set in a user namespace, a capability names that one's root. In an image it names none.
void shift_capability(std::string& value) {
  vfs_ns_cap_data data{};
  if (value.size() != sizeof data) return;
  std::memcpy(&data, value.data(), sizeof data);
  data.rootid = id_inside(data.rootid);
  if (data.rootid == 0) data.magic_etc = (data.magic_etc & ~VFS_CAP_REVISION_MASK) | VFS_CAP_REVISION_2;
  value.assign(reinterpret_cast<const char*>(&data), data.rootid == 0 ? XATTR_CAPS_SZ_2 : XATTR_CAPS_SZ_3);
}

// The upper directory says which names have changed, and all else is read from the overlay: a renamed
// directory is only a mark in the one, and has its contents in the other.
class Changes : public Relay {
 public:
  Changes(int upper, Sink& sink) : Relay(sink), upper_(upper) {}

  void begin(const Entry& found) override {
    Entry entry = found;
    entry.uid = id_inside(entry.uid);
    entry.gid = id_inside(entry.gid);
    for (auto& [name, value] : entry.xattrs) {
      if (name == kAccessAcl || name == kDefaultAcl) shift_acl(value);
      if (name == "security.capability") shift_capability(value);
    }
    entry.role = Role::plain;
    if (entry.kind == Kind::directory && !is_whole(entry.path)) {
      directory_ = try_open_resolving(upper_, entry.path.empty() ? "." : entry.path, O_RDONLY | O_DIRECTORY,
                                      RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS);
      if (!directory_ && (errno == ENOENT || errno == ENOTDIR || errno == ELOOP)) return;
      if (!directory_) throw system_error("read the sandbox's disk");
      if (has_mark("trusted.overlay.opaque") || has_mark("trusted.overlay.redirect")) {
        entry.role = Role::opaque;
        whole_ = entry.path;
      }
    }
    Relay::begin(entry);
  }

  std::vector<std::string> list(const std::string& path, int merged) {
    const size_t most = most_names_in(path);
    if (most == 0 || !directory_) return {};
    std::vector<std::string> names = names_in(is_whole(path) ? merged : directory_.get(), most);
    listed_ += names.size();
    if (listed_ > most)
      throw Error(Code::limit_exceeded, "more than " + std::to_string(most) + " entries")
          .blamed_on(Fault::sandbox);
    if (is_whole(path)) return names;
    std::erase_if(names, [&](const std::string& name) {
      struct stat status{};
      const bool is_whiteout = ::fstatat(directory_.get(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0 &&
                               S_ISCHR(status.st_mode) && status.st_rdev == 0;
      if (is_whiteout) Relay::begin({.path = join(path, name), .role = Role::whiteout});
      return is_whiteout;
    });
    return names;
  }

 private:
  bool is_whole(const std::string& path) const { return whole_ && is_within(path, *whole_); }
  bool has_mark(const char* name) const { return ::fgetxattr(directory_.get(), name, nullptr, 0) > 0; }

  int upper_;
  size_t listed_ = 0;
  Fd directory_;                      // The last, in the upper one.
  std::optional<std::string> whole_;  // The last directory that shows nothing of the one under it.
};

}  // namespace

void send_changes(int upper, Fd root, Sink& sink, const std::function<void(uint64_t)>& skip) try {
  Changes changes(upper, sink);
  const auto list = [&](const std::string& path, int directory) { return changes.list(path, directory); };
  walk(std::move(root), "/", changes, {.xattrs = true, .list = list, .skip = skip});
} catch (const Error& error) {
  throw blame_for_changes(error);
}

Error blame_for_changes(const Error& error) {
  const bool is_its_doing = error.code() == Code::limit_exceeded || error.code() == Code::invalid_archive ||
                            error.os_error() == ENAMETOOLONG || error.os_error() == EWOULDBLOCK;
  if (error.fault() == Fault::sandbox) return error;
  if (is_its_doing) {
    return Error(Code::limit_exceeded, error.what())
        .within("no layer can hold the sandbox's disk")
        .blamed_on(Fault::sandbox);
  }
  return error.code() == Code::file_error ? Error(Code::internal, error.what(), error.os_error()) : error;
}

}  // namespace dsec::tree
