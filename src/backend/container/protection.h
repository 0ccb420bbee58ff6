#pragma once

#include <memory>
#include <string>
#include <vector>

#include "backend/backend.h"
#include "image/store.h"

namespace dsec::backend {

// What makes a container's protected paths so. Paths are normal, and have no link on the way.
struct Protection {
  std::vector<std::string> pinned;              // Directories that can't be renamed or removed.
  std::vector<std::string> read_only;           // Links too. Parents come first.
  std::shared_ptr<const image::Snapshot> mask;  // A layer that deletes the hidden ones, or null.
};

// Throws Code::invalid_argument for a path that the images lack.
Protection plan_protection(image::Store& store, const image::Stack& stack, const Limits& limits);

}  // namespace dsec::backend
