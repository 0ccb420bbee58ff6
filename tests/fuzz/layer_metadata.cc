// A layer's EROFS metadata, from its superblock on.

#include "layers.h"

namespace dsec::fuzz {
namespace {

namespace erofs = image::erofs;

void require_sound(image::FileTree& tree, image::Node& node) {
  if (node.is_symlink()) REQUIRE(!node.target->empty() && !has_nul(*node.target));
  for (uint64_t index = 0; index < erofs::count_of(erofs::kChunk, node.size); ++index)
    REQUIRE(tree.chunks.at(node.first_chunk + index).device <= tree.blobs.size());
  if (!node.is_directory()) return;
  for (const auto& [name, child] : tree.children(node)) {
    REQUIRE(!name.empty() && name != "." && name != ".." && !has_any(name, "/") && !has_nul(name));
    require_sound(tree, *child);
  }
}

}  // namespace

bool examine(std::string_view input) {
  std::string metadata = std::string(erofs::kSuperBlockAt, '\0').append(input);
  metadata.resize(erofs::round_up(metadata.size(), erofs::kBlock));
  auto tree = unless_refused({Code::unreadable_data}, [&] { return tree_in(metadata); });
  if (!tree) return false;
  const auto walk = [&] { require_sound(*tree, tree->root()); };
  if (!succeeds({Code::unreadable_data}, walk)) {
    REQUIRE(!succeeds({Code::unreadable_data}, walk));  // Half a listing never passes for a whole one.
    return false;
  }
  require_stackable(metadata);
  return true;
}

std::vector<std::string> seeds() {
  std::vector<std::string> all;
  for (const std::string& metadata : {metadata_of({}), metadata_of(sample_tree())})
    all.push_back(metadata.substr(0, metadata.find_last_not_of('\0') + 1).substr(erofs::kSuperBlockAt));
  return all;
}

}  // namespace dsec::fuzz
