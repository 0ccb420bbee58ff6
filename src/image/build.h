#pragma once

#include <string>
#include <vector>

#include "image/file_pool.h"
#include "image/store.h"

namespace dsec::image {

struct PinnedImage {
  Image image;
  std::vector<FilePool::Pin> pins;  // Of all its files.
};

// Writes the source into the pool as an image of one layer, which has no name yet.
PinnedImage build_image(FilePool& pool, const std::string& at, const Source& source,
                        FilePool::Durability durability);

}  // namespace dsec::image
