#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "image/erofs_format.h"

namespace dsec::image {

inline constexpr size_t kDeepestPath = 512;

using Xattrs = std::map<std::string, std::string>;

struct Node;
using Children = std::map<std::string, Node*, std::less<>>;

// An inode. Hard links are several names for one Node.
struct Node {
  uint32_t number = 0;   // Its place in the tree's list.
  uint16_t mode = 0;     // With the type's bits.
  bool implied = false;  // A directory that had no entry of its own.
  bool opaque = false;   // A directory that hides the contents of those under it.
  uint32_t uid = 0;
  uint32_t gid = 0;
  int64_t mtime_seconds = 0;
  uint32_t mtime_nanoseconds = 0;
  uint32_t device = 0;             // As the kernel encodes it.
  const Xattrs* xattrs = nullptr;  // Null for none. Never overlayfs's own.
  uint64_t size = 0;               // A file's.
  size_t first_chunk = 0;          // A file's, in FileTree::chunks.
  const std::string* target = nullptr;
  std::unique_ptr<Children> children;  // Read through FileTree::children().

  bool is_directory() const { return S_ISDIR(mode); }
  bool is_symlink() const { return S_ISLNK(mode); }
  bool is_whiteout() const { return S_ISCHR(mode) && device == 0; }
};

// The names from the root down to a file.
using Path = std::vector<std::string>;

// A file of data blocks.
struct Blob {
  std::string sha256;
  uint32_t blocks = 0;
};

// A layer's metadata in memory. It owns its nodes, which never move. Not safe across threads.
class FileTree {
 public:
  // Fills in the children of a directory, the first time that they are asked for.
  using Loader = std::function<void(FileTree& tree, Node& directory)>;

  // Starts with an implied root.
  explicit FileTree(Loader loader = nullptr);
  FileTree(FileTree&&) noexcept = default;

  Node& root() { return nodes_.front(); }
  size_t node_count() const { return nodes_.size(); }
  Children& children(Node& directory);
  Node* child(Node& directory, std::string_view name);
  Node* find(const Path& path);  // Follows no link.

  Node& add(uint16_t mode);
  const Xattrs* keep(Xattrs xattrs);
  const std::string* keep(std::string target);

  // The directory at `name`. If the name is free or a whiteout, one is made, as old as `cause`. Null
  // if something else has the name.
  Node* ensure_directory(Node& parent, std::string_view name, const Node& cause);

  std::vector<Blob> blobs;
  std::vector<erofs::Chunk> chunks;

 private:
  Loader loader_;
  std::deque<Node> nodes_;
  std::set<Xattrs> xattrs_;
  std::deque<std::string> targets_;
};

// Follows the symlinks in `path` as the kernel would in a sandbox. `at` gives what lies at a path
// without links, or null; missing names are passed through. Null after 40 links or past kDeepestPath.
std::optional<Path> resolve_links(std::string_view path, const std::function<const Node*(const Path&)>& at);

}  // namespace dsec::image
