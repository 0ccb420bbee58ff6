#pragma once

#include <span>
#include <string>
#include <vector>

#include "image/file_tree.h"

namespace dsec::image {

// One path of some layers, as overlayfs shows it. It reads only the directories that it is asked about.
class Overlaid {
 public:
  explicit Overlaid(std::span<FileTree> layers = {});  // Their root. Lowest first.

  const Node* node() const { return parts_.empty() ? nullptr : parts_.front().node; }
  const FileTree& layer() const { return *parts_.front().layer; }  // That has the node.
  bool is_directory() const { return node() != nullptr && node()->is_directory(); }
  bool is_symlink() const { return node() != nullptr && node()->is_symlink(); }
  bool is_file() const { return node() != nullptr && S_ISREG(node()->mode); }

  // These follow no link.
  Overlaid child(std::string_view name) const;
  Overlaid at(const Path& path) const;

  std::vector<std::string> names() const;  // Sorted.

 private:
  struct Part {
    FileTree* layer;
    Node* node;
  };
  std::vector<Part> parts_;  // Highest first. Several only for a directory.
};

}  // namespace dsec::image
