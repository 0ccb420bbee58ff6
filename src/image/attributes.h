#pragma once

#include "base/error.h"
#include "image/file_tree.h"
#include "tree/entry.h"

namespace dsec::image {

// "member 'path' reason".
Error refusal_of(const tree::Entry& entry, Code code, std::string_view reason);

// Gives the node the entry's type, mode, owner, time, device number, link text and xattrs, and returns
// how many bytes the last two take. Drops xattrs that Linux has no use for, or that would steer
// overlayfs. Throws, naming the member, for what a layer can't hold.
uint64_t set_attributes(FileTree& tree, Node& node, const tree::Entry& entry);

}  // namespace dsec::image
