#pragma once

#include <memory>
#include <string>

#include "tree/entry.h"

namespace dsec::cli {

// Passes on what tree::walk sends, with its top under another name. Nothing changes if `name` is empty.
std::unique_ptr<tree::Sink> make_renamer(std::string name, tree::Sink& next);

// Writes the tree that a sandbox sent for its path `source` to this machine, as `dsec cp` places it.
// Whatever the entries say, nothing but that one file or directory is touched.
std::unique_ptr<tree::Sink> make_local_copy(std::string source, std::string destination);

}  // namespace dsec::cli
