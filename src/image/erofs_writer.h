#pragma once

#include <cstdint>
#include <string>

#include "image/file_tree.h"

namespace dsec::image {

struct Metadata {
  std::string bytes;
  uint64_t inodes = 0;
};

// An EROFS image of what the tree's root reaches, whose files point into the tree's blobs. Equal trees
// give equal bytes.
Metadata write_erofs(FileTree& tree);

}  // namespace dsec::image
