#include "oci/names.h"

#include "base/error.h"
#include "image/reference.h"

namespace dsec::oci {

std::optional<Remote> locate(std::string_view reference, std::string_view default_registry) {
  const image::Reference parts = image::parse_reference(reference);
  if (parts.repository.empty()) return std::nullopt;
  const size_t slash = parts.repository.find('/');
  const std::string first = parts.repository.substr(0, slash);
  const bool has_registry =
      slash != std::string::npos && (first == "localhost" || first.find_first_of(".:") != std::string::npos);
  if (!has_registry && default_registry.empty()) return std::nullopt;

  Remote remote{.registry = canonical_registry(has_registry ? first : default_registry),
                .repository = parts.repository.substr(has_registry ? slash + 1 : 0)};
  if (remote.registry == kDockerHub && remote.repository.find('/') == std::string::npos) {
    remote.repository.insert(0, "library/");
  }
  // As with Docker, a tag beside a digest is only a remark.
  const bool is_pinned = !parts.digest.empty();
  remote.name = is_pinned ? parts.pinned_name() : parts.name();
  remote.version = remote.name.substr(parts.full_repository().size() + 1);
  return remote;
}

bool is_registry(std::string_view text) {
  if (text.find('/') != std::string_view::npos) return false;
  try {
    image::parse_reference(std::string(text) + "/image");
    return true;
  } catch (const Error&) {
    return false;
  }
}

std::string api_host(const std::string& registry) {
  return registry == kDockerHub ? "registry-1.docker.io" : registry;
}

}  // namespace dsec::oci
