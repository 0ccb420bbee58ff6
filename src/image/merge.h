#pragma once

#include <span>

#include "image/file_tree.h"

namespace dsec::image {

// One layer that does all that these do under overlayfs, lowest first. No data is copied: its files
// point into their blobs.
FileTree merge(std::span<FileTree> layers);

}  // namespace dsec::image
