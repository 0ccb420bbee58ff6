#include "image/fit.h"

#include <algorithm>

#include "image/overlaid.h"

namespace dsec::image {
namespace {

// What mkdir gives under the usual umasks, and so no sign of intent.
bool is_ordinary(const Node& directory) {
  return directory.xattrs == nullptr && (directory.mode & 07777 & ~S_IWGRP) == 0755;
}

// The directories that a distribution lays out, and whose owners its security rests on.
bool is_system_directory(const Path& path) {
  constexpr std::string_view kTop[] = {"bin",   "boot",   "dev",   "etc", "home", "lib",  "lib32",
                                       "lib64", "libx32", "media", "mnt", "opt",  "proc", "root",
                                       "run",   "sbin",   "srv",   "sys", "tmp",  "usr",  "var"};
  if (path.size() == 1) return std::ranges::find(kTop, path[0]) != std::end(kTop);
  if (path.size() == 2 && (path[0] == "usr" || path[0] == "var")) return true;
  return path[0] == "etc" || (path.size() == 3 && path[0] == "usr" && path[1] == "local");
}

bool yields_to(const Node& own, const Node& lower, const Path& path) {
  if (own.implied) return true;
  if (own.opaque || !is_ordinary(own)) return false;
  return is_system_directory(path) || !is_ordinary(lower) || lower.uid != 0 || lower.gid != 0;
}

class Fitter {
 public:
  Fitter(FileTree& layer, std::span<FileTree> lower, Lower kind)
      : layer_(layer), below_(lower), kind_(kind) {}

  bool run() {
    // What moves may hold more that must move. But it lands where no link lies below, so this ends.
    for (bool moved = true; moved;) moved = move_off_links(layer_.root(), below_);
    inherit(layer_.root(), below_);
    return changed_;
  }

 private:
  bool may_change(const Node& directory) const { return directory.implied || kind_ == Lower::other_images; }

  std::vector<std::string> subdirectories_of(Node& directory) {
    std::vector<std::string> names;
    for (const auto& [name, child] : layer_.children(directory)) {
      if (child->is_directory()) names.push_back(name);
    }
    return names;
  }

  bool move_off_links(Node& directory, const Overlaid& below) {
    bool moved = false;
    for (const std::string& name : subdirectories_of(directory)) {
      Node& child = *layer_.child(directory, name);
      if (child.opaque) continue;
      const Overlaid lower = below.child(name);
      path_.push_back(name);
      if (lower.is_directory()) moved |= move_off_links(child, lower);
      if (lower.is_symlink() && may_change(child)) moved |= move_to_target(directory, child);
      path_.pop_back();
    }
    return moved;
  }

  // False if the link at path_ leads to no directory, or the layer puts something else there.
  bool move_to_target(Node& parent, Node& directory) {
    std::string link;
    for (const std::string& name : path_) link += "/" + name;
    const std::optional<Path> target =
        resolve_links(link, [&](const Path& path) { return below_.at(path).node(); });
    if (!target || !below_.at(*target).is_directory()) return false;
    Node* destination = &layer_.root();
    for (const std::string& name : *target) {
      // Once this has made a directory it can't fail, so a failure has changed nothing.
      destination = layer_.ensure_directory(*destination, name, directory);
      if (destination == nullptr) return false;
    }
    layer_.children(parent).erase(path_.back());
    merge(directory, *destination);
    return changed_ = true;
  }

  // Where both have a name, what the layer put at the real path wins.
  void merge(Node& from, Node& into) {
    for (const auto& [name, child] : layer_.children(from)) {
      Node*& resident = layer_.children(into)[name];
      if (resident == nullptr) {
        resident = child;
      } else if (resident->is_whiteout() || child->is_whiteout()) {
        if (resident->is_whiteout()) resident = child;
        resident->opaque = resident->is_directory();
        resident->implied = false;
      } else if (resident->is_directory() && child->is_directory()) {
        if (resident->implied) copy_attributes(*child, *resident);
        resident->implied &= child->implied;
        resident->opaque |= child->opaque;
        merge(*child, *resident);
      }
    }
  }

  void inherit(Node& directory, const Overlaid& below) {
    for (const auto& [name, child] : layer_.children(directory)) {
      if (!child->is_directory()) continue;
      const Overlaid lower = below.child(name);
      if (!lower.is_directory()) continue;
      path_.push_back(name);
      if (may_change(*child) && yields_to(*child, *lower.node(), path_))
        copy_attributes(*lower.node(), *child);
      if (!child->opaque) inherit(*child, lower);
      path_.pop_back();
    }
  }

  // Not the time, or a layer would need other metadata on every base.
  void copy_attributes(const Node& from, Node& to) {
    const Xattrs* const xattrs = from.xattrs == nullptr ? nullptr : layer_.keep(*from.xattrs);
    changed_ |= to.mode != from.mode || to.uid != from.uid || to.gid != from.gid || to.xattrs != xattrs;
    to.mode = from.mode;
    to.uid = from.uid;
    to.gid = from.gid;
    to.xattrs = xattrs;
  }

  FileTree& layer_;
  Overlaid below_;
  Lower kind_;
  Path path_;
  bool changed_ = false;
};

}  // namespace

bool fit(FileTree& layer, std::span<FileTree> lower, Lower kind) {
  return !lower.empty() && !layer.root().opaque && Fitter(layer, lower, kind).run();
}

}  // namespace dsec::image
