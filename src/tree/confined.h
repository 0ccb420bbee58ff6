#pragma once

#include <string>
#include <string_view>

#include "base/fd.h"

namespace dsec::tree {

// Opens the directory `name` of `parent` as O_PATH. A link is followed only to a directory inside
// `root`; any other gives ELOOP. On failure the result is empty and errno is set.
Fd try_enter(int root, int parent, const std::string& name);

// The same for each part of a normal path, starting at `root`.
Fd try_enter_path(int root, std::string_view path);

}  // namespace dsec::tree
