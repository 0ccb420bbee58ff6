#include "image/overlaid.h"

#include <ranges>

namespace dsec::image {

Overlaid::Overlaid(std::span<FileTree> layers) {
  for (FileTree& layer : layers | std::views::reverse) parts_.push_back({&layer, &layer.root()});
}

Overlaid Overlaid::child(std::string_view name) const {
  Overlaid result;
  if (!is_directory()) return result;
  for (const auto& [layer, directory] : parts_) {
    Node* const node = layer->child(*directory, name);
    if (node == nullptr) continue;
    if (node->is_directory() || (result.parts_.empty() && !node->is_whiteout())) {
      result.parts_.push_back({layer, node});
    }
    if (!node->is_directory() || node->opaque) break;
  }
  return result;
}

Overlaid Overlaid::at(const Path& path) const {
  Overlaid result = *this;
  for (const std::string& name : path) result = result.child(name);
  return result;
}

std::vector<std::string> Overlaid::names() const {
  std::vector<std::string> names;
  if (!is_directory()) return names;
  std::map<std::string_view, const Node*> highest;
  for (const auto& [layer, directory] : parts_) {
    for (const auto& [name, node] : layer->children(*directory)) highest.emplace(name, node);
  }
  for (const auto& [name, node] : highest) {
    if (!node->is_whiteout()) names.emplace_back(name);
  }
  return names;
}

}  // namespace dsec::image
