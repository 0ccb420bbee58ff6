#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

// A file tree as a stream of entries. Directories, tars, agents and layers all speak it.
namespace dsec::tree {

enum class Kind : uint8_t { file, directory, symlink, hardlink, fifo, char_device, block_device, socket };

// What an entry does to the layers under it.
enum class Role : uint8_t {
  by_name,   // As in an OCI layer, where a name that begins with ".wh." is a marker.
  plain,     // Whatever it is called.
  opaque,    // A directory that hides the contents of those under it.
  whiteout,  // It deletes its path, and has nothing else.
};

struct Entry {
  // Bytes, relative to the tree's root, which is "". No part is empty, "." or "..".
  std::string path;
  Kind kind = Kind::file;
  uint32_t mode = 0;  // Permission bits, with setuid, setgid and sticky.
  uint32_t uid = 0;
  uint32_t gid = 0;
  int64_t mtime_seconds = 0;
  uint32_t mtime_nanoseconds = 0;
  uint64_t size = 0;   // A file's; 0 for other kinds.
  std::string target;  // A symlink's text, or the path of the earlier entry that a hardlink names.
  uint32_t device_major = 0;
  uint32_t device_minor = 0;
  std::map<std::string, std::string> xattrs;  // ACLs too, in the kernel's system.posix_acl_* form.
  Role role = Role::by_name;
  bool may_be_linked_to = false;  // By a later entry. Only a walk tells.
};

inline Entry as_hard_link(Entry entry, std::string target) {
  entry.kind = Kind::hardlink;
  entry.target = std::move(target);
  entry.size = 0;
  entry.xattrs.clear();
  return entry;
}

class Sink {
 public:
  virtual ~Sink() = default;
  // A source that can pass over what is no directory asks this first, with at least the path and size.
  virtual bool wants(const Entry& /*entry*/) { return true; }
  // One that can pass over a directory's contents asks this after sending it. With 0 it does; otherwise it
  // may throw Code::limit_exceeded sooner than list more names, those of earlier directories included.
  virtual size_t most_names_in(const std::string& /*directory*/) { return SIZE_MAX; }
  // A file is followed by calls to write() that add up to exactly its size.
  virtual void begin(const Entry& entry) = 0;
  virtual void write(std::string_view data) = 0;
  // Called by the sink's owner, not by a source, once the whole tree has arrived.
  virtual void finish() = 0;
};

}  // namespace dsec::tree
