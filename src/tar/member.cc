#include "tar/member.h"

#include <archive.h>

#include <limits>

#include "base/error.h"
#include "base/text.h"
#include "tar/acl_text.h"
#include "tree/acl.h"
#include "tree/path.h"

namespace dsec::tar {
namespace {

using tree::Kind;

std::string_view text_of(const char* text) { return text != nullptr ? text : ""; }

std::string_view record_or(const PaxRecords& records, std::string_view key, std::string_view otherwise) {
  const auto record = records.find(key);
  return record == records.end() || record->second.empty() ? otherwise : record->second;
}

Kind kind_of(archive_entry* member) {
  if (archive_entry_hardlink(member) != nullptr) return Kind::hardlink;
  switch (archive_entry_filetype(member)) {
    case AE_IFDIR:
      return Kind::directory;
    case AE_IFLNK:
      return Kind::symlink;
    case AE_IFIFO:
      return Kind::fifo;
    case AE_IFCHR:
      return Kind::char_device;
    case AE_IFBLK:
      return Kind::block_device;
    case AE_IFREG:
      return Kind::file;
    default:
      return Kind::hardlink;  // One with an empty target.
  }
}

// GNU tar escapes only these two in a key.
std::string unescaped(std::string_view key) {
  std::string name;
  while (!key.empty()) {
    const bool escaped = key.starts_with("%3D") || key.starts_with("%25");
    name += key.starts_with("%3D") ? '=' : key[0];
    key.remove_prefix(escaped ? 3 : 1);
  }
  return name;
}

std::map<std::string, std::string> xattrs_of(archive_entry* member, const PaxRecords& records) {
  std::multimap<std::string, std::string> listed;
  const char* name = nullptr;
  const void* value = nullptr;
  size_t size = 0;
  archive_entry_xattr_reset(member);
  while (archive_entry_xattr_next(member, &name, &value, &size) == ARCHIVE_OK) {
    listed.emplace(name, std::string_view(static_cast<const char*>(value), size));
  }
  // libarchive lists a SCHILY record under its escaped name, even beside its LIBARCHIVE twin.
  constexpr std::string_view kSchily = "SCHILY.xattr.";
  std::map<std::string, std::string> xattrs;
  for (const auto& [key, bytes] : records) {
    if (!key.starts_with(kSchily)) continue;
    const std::string escaped(key.substr(kSchily.size()));
    if (const auto raw = listed.find(escaped); raw != listed.end()) listed.erase(raw);
    if (!records.contains("LIBARCHIVE.xattr." + escaped)) xattrs.emplace(unescaped(escaped), bytes);
  }
  xattrs.merge(listed);
  return xattrs;
}

}  // namespace

tree::Entry entry_from(archive_entry* member, const PaxRecords& records) {
  const std::string_view name = record_or(
      records, "GNU.sparse.name", record_or(records, "path", text_of(archive_entry_pathname(member))));
  const auto in_32_bits = [&](int64_t number, const char* what) {
    if (number < 0 || number > std::numeric_limits<uint32_t>::max()) {
      throw Error(Code::invalid_archive, "member " + quote(name) + " has an impossible " + what);
    }
    return static_cast<uint32_t>(number);
  };
  tree::Entry entry{.path = tree::normal_path(name),
                    .kind = kind_of(member),
                    .mode = archive_entry_perm(member) & 07777,
                    .uid = in_32_bits(archive_entry_uid(member), "owner"),
                    .gid = in_32_bits(archive_entry_gid(member), "group"),
                    .mtime_seconds = archive_entry_mtime(member),
                    .mtime_nanoseconds = in_32_bits(archive_entry_mtime_nsec(member), "time"),
                    .xattrs = xattrs_of(member, records)};
  if (entry.kind == Kind::file) {
    entry.size = archive_entry_size(member);
  } else if (entry.kind == Kind::symlink) {
    entry.target = record_or(records, "linkpath", text_of(archive_entry_symlink(member)));
  } else if (entry.kind == Kind::hardlink) {
    try {
      entry.target =
          tree::normal_path(record_or(records, "linkpath", text_of(archive_entry_hardlink(member))));
    } catch (const Error& error) {
      throw error.within("hard link " + quote(name));
    }
  } else if (entry.kind == Kind::char_device || entry.kind == Kind::block_device) {
    entry.device_major = in_32_bits(archive_entry_rdevmajor(member), "device number");
    entry.device_minor = in_32_bits(archive_entry_rdevminor(member), "device number");
  }
  for (const auto& [key, xattr] : {std::pair("SCHILY.acl.access", tree::kAccessAcl),
                                   std::pair("SCHILY.acl.default", tree::kDefaultAcl)}) {
    if (const auto text = records.find(key); text != records.end()) {
      add_acl_from_text(entry, xattr, text->second,
                        {record_or(records, "uname", text_of(archive_entry_uname(member))),
                         record_or(records, "gname", text_of(archive_entry_gname(member)))});
    }
  }
  return entry;
}

}  // namespace dsec::tar
