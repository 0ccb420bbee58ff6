#pragma once

#include <string>

#include "cli/commands.h"

namespace dsec::cli {

// The API's `Image`, or null if the node lacks it.
boost::json::value find_image(const Client& client, const std::string& reference);

// As `dsec image ls` prints it.
std::string short_digest(const std::string& digest);

// Completes a digest of at least that length. Any other reference stays as it is.
std::string in_full(const Client& client, const std::string& reference);
SandboxOptions with_images_in_full(const Client& client, SandboxOptions sandbox);

}  // namespace dsec::cli
