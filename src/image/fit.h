#pragma once

#include <span>

#include "image/file_tree.h"

namespace dsec::image {

enum class Lower { own_image, other_images };

// Changes a layer that was made without knowing what it would lie on, so that it adds to `lower`
// (lowest first) and doesn't wreck it. Returns whether anything had to change.
//
// - A directory over a link to a directory is merged into the link's target.
// - A directory over a directory takes that one's mode, owner and xattrs, unless it shows a wish of its
//   own. docs/images.md has the table.
//
// Within an image, that goes only for implied directories: the others mean what they say.
// Only directories that both sides have are visited.
bool fit(FileTree& layer, std::span<FileTree> lower, Lower kind);

}  // namespace dsec::image
