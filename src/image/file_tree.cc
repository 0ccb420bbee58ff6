#include "image/file_tree.h"

#include "base/on_failure.h"
#include "base/text.h"

namespace dsec::image {

FileTree::FileTree(Loader loader) : loader_(std::move(loader)) { add(S_IFDIR | 0755).implied = true; }

Children& FileTree::children(Node& directory) {
  if (!directory.children) {
    directory.children = std::make_unique<Children>();
    const OnFailure forget([&] { directory.children.reset(); });  // Or half of it would pass for all.
    if (loader_) loader_(*this, directory);
  }
  return *directory.children;
}

Node* FileTree::child(Node& directory, std::string_view name) {
  const Children& all = children(directory);
  const auto found = all.find(name);
  return found == all.end() ? nullptr : found->second;
}

Node* FileTree::find(const Path& path) {
  Node* node = &root();
  for (const std::string& name : path) {
    node = node != nullptr && node->is_directory() ? child(*node, name) : nullptr;
  }
  return node;
}

Node& FileTree::add(uint16_t mode) {
  return nodes_.emplace_back(Node{.number = static_cast<uint32_t>(nodes_.size()), .mode = mode});
}

const Xattrs* FileTree::keep(Xattrs xattrs) {
  return xattrs.empty() ? nullptr : &*xattrs_.insert(std::move(xattrs)).first;
}

const std::string* FileTree::keep(std::string target) { return &targets_.emplace_back(std::move(target)); }

Node* FileTree::ensure_directory(Node& parent, std::string_view name, const Node& cause) {
  Node* const existing = child(parent, name);
  if (existing != nullptr && !existing->is_whiteout()) return existing->is_directory() ? existing : nullptr;
  Node& directory = add(S_IFDIR | 0755);
  directory.children = std::make_unique<Children>();
  // What was deleted below lends it neither contents nor attributes.
  directory.opaque = existing != nullptr;
  directory.implied = existing == nullptr;
  directory.mtime_seconds = cause.mtime_seconds;
  children(parent)[std::string(name)] = &directory;
  return &directory;
}

std::optional<Path> resolve_links(std::string_view path, const std::function<const Node*(const Path&)>& at) {
  constexpr int kMostLinks = 40;
  std::vector<std::string_view> left;  // The next part is last.
  const auto push = [&](std::string_view text) {
    const std::vector<std::string_view> parts = split(text, '/');
    left.insert(left.end(), parts.rbegin(), parts.rend());
  };
  push(path);
  Path resolved;
  for (int links = 0; !left.empty();) {
    const std::string_view part = left.back();
    left.pop_back();
    if (part == ".." && !resolved.empty()) resolved.pop_back();
    if (part.empty() || part == "." || part == "..") continue;
    resolved.emplace_back(part);
    if (resolved.size() > kDeepestPath) return std::nullopt;
    const Node* const node = at(resolved);
    if (node == nullptr || !node->is_symlink()) continue;
    if (++links > kMostLinks) return std::nullopt;
    resolved.resize(node->target->starts_with('/') ? 0 : resolved.size() - 1);
    push(*node->target);
  }
  return resolved;
}

}  // namespace dsec::image
