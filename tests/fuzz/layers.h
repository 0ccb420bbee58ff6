#pragma once

#include <string>
#include <vector>

#include "image/erofs_reader.h"
#include "image/erofs_writer.h"
#include "image/fit.h"
#include "image/layer_builder.h"
#include "image/merge.h"
#include "trees.h"

namespace dsec::fuzz {

inline std::string metadata_of(const std::vector<Member>& members) {
  image::FileTree tree;
  const Fd blob = file_of({});
  image::LayerBuilder builder("/", tree, blob.get(), {}, image::BlobUse::passing);
  send(members, builder);
  return image::write_erofs(tree).bytes;
}

inline image::FileTree tree_in(std::string_view metadata) { return image::read_erofs(file_of(metadata)); }

// The kernel mounts what is written here, and other nodes must come to the same digest.
inline void require_round_trip(image::FileTree& tree) {
  const std::string written = image::write_erofs(tree).bytes;
  image::FileTree again = tree_in(written);
  REQUIRE(image::write_erofs(again).bytes == written);
}

// As a node does that stacks the layer on another.
inline void require_stackable(std::string_view metadata) {
  static const std::string kBase = metadata_of(sample_tree());
  std::vector<image::FileTree> layers;
  layers.push_back(tree_in(kBase));
  layers.push_back(tree_in(metadata));
  image::fit(layers[1], {layers.data(), 1}, image::Lower::other_images);
  require_round_trip(layers[1]);
  image::FileTree merged = image::merge(layers);
  require_round_trip(merged);
}

}  // namespace dsec::fuzz
