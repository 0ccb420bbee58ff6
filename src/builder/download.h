#pragma once

#include <optional>
#include <string>

#include "builder/workshop.h"

namespace dsec::builder {

// For ADD: a tree of one file. It is fetched from inside a sandbox's network, so the build's rules hold.
// Throws Code::build_failed.
Files download(Workshop& workshop, const std::string& url, const std::optional<std::string>& checksum);

}  // namespace dsec::builder
