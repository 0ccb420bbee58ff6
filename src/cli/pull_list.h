#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/client.h"

namespace dsec::cli {

// An image to pull, as the node understands it.
struct Location {
  std::string name;
  std::string registry;
};

// Null if the node has nowhere to pull it from.
std::optional<Location> locate(const Client& client, const std::string& reference);

// The images of the command line and then those of the file, or of stdin for "-", each once. If any name is
// bad, this reports them all and throws.
std::vector<Location> locate_all(const Client& client, const std::vector<std::string>& references,
                                 const std::optional<std::string>& file);

}  // namespace dsec::cli
