#pragma once

#include <vector>

#include "image/file_pool.h"
#include "image/store.h"

namespace dsec::image {

// Fits each image to those under it, and returns what to mount, lowest first. The caller has pinned the
// images' files; the pins of derived metadata are added to `pins`.
std::vector<Volume> volumes_for(const std::vector<Image>& images, FilePool& pool,
                                std::vector<FilePool::Pin>& pins);

}  // namespace dsec::image
