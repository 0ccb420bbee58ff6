#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "node/setting.h"
#include "wire/messages.h"

namespace dsec::node {

// What a call asked of the sandbox.
struct Attempt {
  wire::Type type = wire::Type::ping;
  std::string user;
  std::string path;  // A file call's, or a command's working directory.
  // A command's, of which any one would do; or the path that a file call is to make.
  std::vector<std::string> programs;
  bool is_shell = false;
  uint64_t max_size = wire::kUnlimited;
  uint32_t level = 0;    // That the agent must have.
  bool resumes = false;  // The process may have been started by an earlier call.
  bool resumes_command = false;
  bool ends_pause = true;

  // Whether a child of the agent serves it, which a command can kill.
  bool has_worker() const;
};

// Whose fault an agent's error is, or null if that depends on what the sandbox was like at first.
std::optional<Fault> certain_fault(const Attempt& attempt, const Error& error);

// Whether the step that failed would have worked in a new sandbox, whose root is `original_root`. If so
// the sandbox broke it, and must not escape its reward by that; if not, the caller is mistaken.
bool would_have_worked(const Attempt& attempt, const Error& error, const Setting& setting, int original_root,
                       bool is_outline = false);

}  // namespace dsec::node
