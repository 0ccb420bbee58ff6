#pragma once

#include <vector>

#include "image/contents.h"

namespace dsec::image {

// Merges and fits the images' layers, and returns what to mount, lowest first. The pins of derived
// metadata are added to `pins`.
std::vector<Volume> volumes_for(const Stack& stack, FilePool& pool, std::vector<FilePool::Pin>& pins);

}  // namespace dsec::image
