#pragma once

#include <optional>
#include <string>

namespace dsec::node {

// What the kernel needs, besides the file itself, to execute it: the path of its interpreter or loader,
// or "" for nothing. Null if it is no script, and no 64-bit program for this machine.
std::optional<std::string> interpreter_of(int file);

}  // namespace dsec::node
