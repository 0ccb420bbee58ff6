#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "base/error.h"

namespace dsec::node {

// What a call relied on in the sandbox.
struct Needs {
  std::string user;
  std::string cwd;
  std::vector<std::string> programs;  // Any one of them.
  bool is_shell = false;
  std::string path;      // Of a file call,
  mode_t path_type = 0;  // with the S_IF* type that the call takes, or 0 for any.
};

// A missing shell, user or path is the caller's mistake if the images never had it. If they did, the
// sandbox has removed it, and must not escape its reward by that. `original_root` is the root as the
// images made it.
bool images_provided(const Error& error, const Needs& needs, int original_root);

// Whether images_provided() can be true of this error.
bool may_be_sandboxes_doing(const Error& error);

}  // namespace dsec::node
