#include "image/layer_builder.h"

#include <algorithm>

#include "base/text.h"
#include "image/attributes.h"
#include "image/disk.h"
#include "tree/path.h"

namespace dsec::image {
namespace {

using tree::Entry;
using tree::Kind;

constexpr std::string_view kWhiteout = ".wh.";
constexpr std::string_view kOpaqueMarker = ".wh..wh..opq";
constexpr std::string_view kAufsPrivate = ".wh..wh.";

Path parts_of(std::string_view path) {
  if (path.empty()) return {};
  const std::vector<std::string_view> parts = split(path, '/');
  return {parts.begin(), parts.end()};
}

std::string checked_place(const std::string& at) {
  const Error refusal(Code::invalid_argument,
                      "can't place a layer at " + quote(at) +
                          ": that must be an absolute path, without '..' or '.wh.' names");
  if (!at.starts_with('/') || at.find("/.wh.") != std::string::npos) throw Error(refusal);
  try {
    return tree::normal_path(at);
  } catch (const Error&) {
    throw Error(refusal);
  }
}

}  // namespace

LayerBuilder::LayerBuilder(const std::string& at, FileTree& tree, int blob_fd, const LayerLimits& limits,
                           BlobUse use)
    : at_(checked_place(at)),
      at_parts_(parts_of(at_)),
      tree_(tree),
      blob_(blob_fd, tree.chunks, use),
      limits_(limits) {}

void LayerBuilder::begin(const Entry& entry) {
  expect_whole_file();
  file_path_ = entry.path;
  file_bytes_left_ = entry.kind == Kind::file ? entry.size : 0;
  keeps_contents_ = false;
  const std::string path = tree::normal_path(entry.path);
  const std::string_view name = tree::last_part_of(path);
  charge(entry, 1, name.size(), file_bytes_left_);
  // A sandbox's changes never go by name, so it can't have its holes stored.
  blob_.keep_zeros(entry.role == tree::Role::by_name && tree::parent_of(path) == kDiskDirectory);

  if (path.empty()) {
    if (entry.kind != Kind::directory)
      throw refusal_of(entry, Code::invalid_archive, "is the root, but no directory");
    return charge(entry, 0, set_attributes(tree_, parent_for(entry, path), entry));
  }
  // Layers that Docker made on AUFS carry its bookkeeping.
  const bool goes_by_name = entry.role == tree::Role::by_name;
  if (goes_by_name && path.starts_with(kAufsPrivate) && path != kOpaqueMarker) return;
  Node& parent = parent_for(entry, path);
  if (goes_by_name && name.starts_with(kWhiteout)) return add_marker(entry, parent, name);
  if (name.size() > tree::kLongestName)
    throw refusal_of(entry, Code::invalid_archive, "has a name of over 255 bytes");
  if (entry.role == tree::Role::whiteout) return add_whiteout(parent, name);

  Node* const old = tree_.child(parent, name);
  if (old != nullptr && old->is_directory() && entry.kind == Kind::directory) {
    old->opaque |= entry.role == tree::Role::opaque;
    return charge(entry, 0, set_attributes(tree_, *old, entry));
  }
  Node& node = entry.kind == Kind::hardlink ? linked_node(entry) : new_node(entry);
  if (old != nullptr) {
    node.opaque = node.is_directory() && old->is_whiteout();
    parent_ = nullptr;  // The way to it may have led through the old one.
  }
  node.opaque |= entry.role == tree::Role::opaque;
  tree_.children(parent).insert_or_assign(std::string(name), &node);
}

void LayerBuilder::write(std::string_view data) {
  if (data.size() > file_bytes_left_) {
    throw Error(Code::invalid_archive, "member " + quote(file_path_) + " has more data than its size says");
  }
  file_bytes_left_ -= data.size();
  if (!keeps_contents_) return;
  blob_.write(data);
  if (file_bytes_left_ == 0) blob_.end_file();
}

void LayerBuilder::finish() {
  expect_whole_file();
  make_directories({}, at_parts_);
  if (std::optional<Blob> blob = blob_.finish()) tree_.blobs.push_back(std::move(*blob));
}

// Links mean what they will mean in a sandbox, so an absolute one starts at the layer's root.
Path LayerBuilder::resolve_parent(const Entry& entry, std::string_view path) {
  const std::optional<Path> resolved = resolve_links(
      tree::join(at_, tree::parent_of(path)), [this](const Path& so_far) { return tree_.find(so_far); });
  if (!resolved || resolved->size() >= kDeepestPath) {
    throw refusal_of(entry, Code::limit_exceeded, "is over 512 names deep, or lies behind over 40 links");
  }
  if (std::ranges::mismatch(at_parts_, *resolved).in1 != at_parts_.end()) {
    throw refusal_of(entry, Code::invalid_archive,
                     "lies behind a link that leads out of " + quote("/" + at_));
  }
  return *resolved;
}

Node& LayerBuilder::make_directories(const Entry& entry, const Path& path) {
  const Node cause{.mtime_seconds = entry.mtime_seconds};
  Node* directory = &tree_.root();
  for (const std::string& name : path) {
    const size_t before = tree_.node_count();
    const bool is_marker = entry.role == tree::Role::by_name && name.starts_with(kWhiteout);
    const bool allowed = !is_marker && name.size() <= tree::kLongestName;
    directory = allowed ? tree_.ensure_directory(*directory, name, cause) : nullptr;
    if (directory == nullptr) {
      throw refusal_of(entry, Code::invalid_archive, "lies under " + quote(name) + ", which is no directory");
    }
    if (tree_.node_count() > before) charge(entry, 1, name.size());
  }
  return *directory;
}

Node& LayerBuilder::parent_for(const Entry& entry, std::string_view path) {
  if (parent_ == nullptr || tree::parent_of(path) != parent_path_) {
    parent_ = &make_directories(entry, resolve_parent(entry, path));
    parent_path_ = tree::parent_of(path);
  }
  return *parent_;
}

void LayerBuilder::add_marker(const Entry& entry, Node& parent, std::string_view name) {
  if (name == kOpaqueMarker) parent.opaque = true;
  if (name.starts_with(kAufsPrivate)) return;
  name.remove_prefix(kWhiteout.size());
  if (name.empty() || name == "." || name == "..") {
    throw refusal_of(entry, Code::invalid_archive, "is a whiteout that names nothing");
  }
  add_whiteout(parent, name);
}

void LayerBuilder::add_whiteout(Node& parent, std::string_view name) {
  Node*& node = tree_.children(parent)[std::string(name)];
  if (node == nullptr) node = &tree_.add(S_IFCHR);
  if (node->is_directory()) {
    node->opaque = true;
    node->implied = false;
  }
}

Node& LayerBuilder::linked_node(const Entry& entry) {
  const std::string target = tree::normal_path(entry.target);
  Path path = resolve_parent(entry, target);
  path.emplace_back(tree::last_part_of(target));
  Node* const node = tree_.find(path);
  if (node == nullptr || node->is_directory() || node->is_whiteout()) {
    throw refusal_of(entry, Code::invalid_archive,
                     "is a hard link to " + quote(target) + ", which is no earlier file of the archive");
  }
  return *node;
}

Node& LayerBuilder::new_node(const Entry& entry) {
  Node& node = tree_.add(0);
  charge(entry, 0, set_attributes(tree_, node, entry));
  node.size = file_bytes_left_;
  node.first_chunk = tree_.chunks.size();
  keeps_contents_ = true;
  return node;
}

void LayerBuilder::charge(const Entry& entry, uint64_t entries, uint64_t text_bytes, uint64_t file_bytes) {
  const auto spend = [&](uint64_t amount, uint64_t& used, uint64_t limit, const char* unit) {
    if (amount > limit - used) {
      throw refusal_of(entry, Code::limit_exceeded, "takes the layer past " + std::to_string(limit) + unit);
    }
    used += amount;
  };
  spend(entries, used_.entries, limits_.entries, " entries");
  spend(text_bytes, used_.text_bytes, limits_.text_bytes, " bytes of names, links and xattrs");
  spend(file_bytes, used_.file_bytes, limits_.file_bytes, " bytes of files");
}

void LayerBuilder::expect_whole_file() const {
  if (file_bytes_left_ > 0)
    throw Error(Code::invalid_archive, "member " + quote(file_path_) + " is cut short");
}

}  // namespace dsec::image
