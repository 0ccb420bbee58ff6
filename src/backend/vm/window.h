#pragma once

#include <vector>

#include "image/image.h"
#include "trunk/messages.h"

namespace dsec::backend {

// Where volumes lie in the one read-only device of a guest. Each is its metadata and then its blobs, as EROFS
// reads a flat device.
struct Window {
  explicit Window(const std::vector<image::Volume>& volumes);

  uint64_t bytes = 0;  // One of a few sizes, since each takes a template.
  std::vector<trunk::Extent> volumes;
  std::vector<trunk::Extent> pieces;
  std::vector<image::BlobPlace> files;  // Of each piece.
};

}  // namespace dsec::backend
