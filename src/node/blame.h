#pragma once

#include <string>
#include <vector>

#include "base/error.h"
#include "wire/frame.h"

namespace dsec::node {

// What a call asked of the sandbox.
struct Attempt {
  wire::Type type = wire::Type::ping;
  std::string user;
  std::string path;                   // A file call's, or a command's working directory.
  std::vector<std::string> programs;  // A command's; any one of them would do.
  bool is_shell = false;
};

// Whether a sandbox's own changes can cause this error.
bool may_be_sandboxes_doing(const Error& error);

// Whether the step that failed would have worked on `original_root`, the root as the images made it.
// If so the sandbox broke it, and must not escape its reward by that; if not, the caller is mistaken.
// It goes by modes and not by ACLs, and judges a tree by its top.
bool would_have_worked(const Attempt& attempt, const Error& error, int original_root);

}  // namespace dsec::node
