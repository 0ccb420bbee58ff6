#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "logins/logins.h"

namespace dsec::oci {

using logins::canonical_registry;
using logins::kDockerHub;

// Where an image is to be had.
struct Remote {
  std::string registry;    // HOST[:PORT], as canonical_registry gives it.
  std::string repository;  // Within the registry.
  std::string version;     // A tag or a digest.
  std::string name;        // What the image is called here.

  bool is_pinned() const { return version.find(':') != std::string::npos; }
  std::string text() const { return registry + "/" + repository + (is_pinned() ? "@" : ":") + version; }
};

// Null for a digest alone, and for a short name if there is no default registry. Throws
// Code::invalid_argument for what is no reference.
std::optional<Remote> locate(std::string_view reference, std::string_view default_registry);

// Whether it is HOST[:PORT], and no more.
bool is_registry(std::string_view text);

// The host that serves the registry's API.
std::string api_host(const std::string& registry);

}  // namespace dsec::oci
