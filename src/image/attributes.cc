#include "image/attributes.h"

#include <linux/capability.h>

#include <cstring>

#include "base/accounts.h"
#include "base/text.h"
#include "base/units.h"
#include "tree/acl.h"
#include "tree/path.h"

namespace dsec::image {
namespace {

using tree::Entry;
using tree::Kind;

constexpr size_t kLongestXattrValue = 65535;
constexpr size_t kMostXattrBytes = 128 * kKiB;

void check_id(const Entry& entry, uint32_t id, const char* role) {
  if (id < kSandboxIds) return;
  throw refusal_of(entry, Code::limit_exceeded,
                   std::string("has the ") + role + " " + std::to_string(id) +
                       ", but a sandbox's ids end at " + std::to_string(kSandboxIds - 1));
}

mode_t type_of(Kind kind) {
  if (kind == Kind::directory) return S_IFDIR;
  if (kind == Kind::symlink) return S_IFLNK;
  if (kind == Kind::fifo) return S_IFIFO;
  if (kind == Kind::char_device) return S_IFCHR;
  if (kind == Kind::block_device) return S_IFBLK;
  return kind == Kind::socket ? S_IFSOCK : S_IFREG;
}

uint32_t device_of(const Entry& entry) {
  if (entry.kind != Kind::char_device && entry.kind != Kind::block_device) return 0;
  if (entry.device_major >= 1 << 12 || entry.device_minor >= 1 << 20) {
    throw refusal_of(entry, Code::invalid_archive, "has a device number that Linux can't hold");
  }
  const uint32_t device =
      (entry.device_minor & 0xff) | entry.device_major << 8 | (entry.device_minor & ~0xff) << 12;
  if (device == 0 && entry.kind == Kind::char_device) {
    throw refusal_of(entry, Code::invalid_archive,
                     "is the character device 0:0; to delete a file, use a member named .wh.NAME");
  }
  return device;
}

// The kernel would fail every access to a file with a malformed ACL.
void check_acl(const Entry& entry, std::string_view acl) {
  constexpr size_t kHeader = sizeof(posix_acl_xattr_header);
  constexpr int kNamed = ACL_USER | ACL_GROUP;
  constexpr int kRequired = ACL_USER_OBJ | ACL_GROUP_OBJ | ACL_OTHER;
  bool valid = acl.starts_with(std::string_view("\2\0\0\0", kHeader)) &&
               (acl.size() - kHeader) % sizeof(posix_acl_xattr_entry) == 0;
  int seen = 0;
  int previous = 0;
  for (size_t at = kHeader; valid && at < acl.size(); at += sizeof(posix_acl_xattr_entry)) {
    posix_acl_xattr_entry rule{};
    std::memcpy(&rule, acl.data() + at, sizeof rule);
    const bool named = (rule.e_tag & kNamed) != 0;
    valid = std::has_single_bit(rule.e_tag) && rule.e_tag <= ACL_OTHER && rule.e_perm <= 7 &&
            (rule.e_tag > previous || (named && rule.e_tag == previous));
    if (valid && named) check_id(entry, rule.e_id, "ACL entry");
    seen |= previous = rule.e_tag;
  }
  if (!valid || (seen & kRequired) != kRequired || ((seen & kNamed) != 0 && (seen & ACL_MASK) == 0)) {
    throw refusal_of(entry, Code::invalid_archive, "has a malformed ACL");
  }
}

// Copying a file up fails if it has an xattr that the kernel allows only on other kinds.
bool is_kept(const Entry& entry, std::string_view name) {
  if (erofs::xattr_prefix_of(name) == 0 || name.starts_with(erofs::kOverlayXattrs)) return false;
  if (name == "security.selinux") return false;  // A label means something only on the host that gave it.
  if (name == tree::kAccessAcl) return entry.kind != Kind::symlink;
  if (name == tree::kDefaultAcl) return entry.kind == Kind::directory;
  return !name.starts_with("user.") || entry.kind == Kind::file || entry.kind == Kind::directory;
}

Xattrs xattrs_of(const Entry& entry, uint64_t& bytes) {
  Xattrs kept;
  for (const auto& [name, value] : entry.xattrs) {
    if (!is_kept(entry, name)) continue;
    if (name.size() > tree::kLongestName || name.find('\0') != std::string::npos) {
      throw refusal_of(entry, Code::invalid_archive, "has the impossible xattr name " + quote(name));
    }
    bytes += sizeof(erofs::Xattr) + name.size() + value.size();
    if (value.size() > kLongestXattrValue || bytes > kMostXattrBytes) {
      throw refusal_of(entry, Code::limit_exceeded,
                       "has an xattr of over 65,535 bytes, or over 128 KiB of them");
    }
    if (name == tree::kAccessAcl || name == tree::kDefaultAcl) check_acl(entry, value);
    if (name == "security.capability" && value.size() != XATTR_CAPS_SZ_2 && value.size() != XATTR_CAPS_SZ_3) {
      throw refusal_of(entry, Code::invalid_archive, "has a malformed file capability");
    }
    kept.emplace(name, value);
  }
  return kept;
}

}  // namespace

Error refusal_of(const Entry& entry, Code code, std::string_view reason) {
  return {code, "member " + quote(entry.path.empty() ? "." : entry.path) + " " + std::string(reason)};
}

uint64_t set_attributes(FileTree& tree, Node& node, const Entry& entry) {
  check_id(entry, entry.uid, "owner");
  check_id(entry, entry.gid, "group");
  if (entry.mtime_nanoseconds >= 1'000'000'000) {
    throw refusal_of(entry, Code::invalid_archive, "has an impossible time");
  }
  uint64_t bytes = 0;
  node.mode = type_of(entry.kind) | (entry.kind == Kind::symlink ? 0777 : entry.mode & 07777);
  node.implied = false;
  node.uid = entry.uid;
  node.gid = entry.gid;
  node.mtime_seconds = entry.mtime_seconds;
  node.mtime_nanoseconds = entry.mtime_nanoseconds;
  node.device = device_of(entry);
  node.xattrs = tree.keep(xattrs_of(entry, bytes));
  if (entry.kind != Kind::symlink) return bytes;
  if (entry.target.empty() || entry.target.size() > tree::kLongestPath ||
      entry.target.find('\0') != std::string::npos) {
    throw refusal_of(entry, Code::invalid_archive,
                     "is a link whose text is empty, has a NUL or is over 4,095 bytes");
  }
  node.target = tree.keep(entry.target);
  return bytes + entry.target.size();
}

}  // namespace dsec::image
