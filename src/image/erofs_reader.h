#pragma once

#include "base/fd.h"
#include "image/file_tree.h"

namespace dsec::image {

// The tree that write_erofs() put in the file. Each directory is read when it is first asked for, so
// a look at a few paths is cheap however large the layer is. Throws Code::unreadable_data, then too.
FileTree read_erofs(Fd metadata);

}  // namespace dsec::image
