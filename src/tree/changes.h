#pragma once

#include <functional>

#include "base/error.h"
#include "base/fd.h"
#include "tree/entry.h"

namespace dsec::tree {

// Sends what a sandbox has changed as a layer, with the ids that it sees itself. `upper` is its overlay's
// upper directory, and `root` the overlay. What is written there meanwhile may be missed. For `skip`, see
// WalkOptions.
void send_changes(int upper, Fd root, Sink& sink, const std::function<void(uint64_t)>& skip = nullptr);

// For an error of that walk, or of its sink.
Error blame_for_changes(const Error& error);

}  // namespace dsec::tree
