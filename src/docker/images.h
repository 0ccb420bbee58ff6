#pragma once

#include "docker/visit.h"

namespace dsec::docker {

#if defined(__aarch64__)
inline constexpr std::string_view kArchitecture = "arm64";
inline constexpr std::string_view kMachine = "aarch64";
#else
inline constexpr std::string_view kArchitecture = "amd64";
inline constexpr std::string_view kMachine = "x86_64";
#endif

inline constexpr const char* kAuthorLabel = "org.opencontainers.image.authors";
inline constexpr const char* kCommentLabel = "org.opencontainers.image.description";

void require_own_platform(const std::string& platform);  // Or none.

// Without docker.io/ and library/, which some clients spell out.
std::string familiar_name(std::string name);
std::string with_tag(const std::string& name);
bool begins_id(std::string_view reference, std::string_view digest);

// From the queries `repo` and `tag`, or the like. Empty without a repository.
std::string name_from(const std::string& repository, const std::string& tag);

// dsec keeps no image without a name. One with this is shown as having none.
std::string name_for_untagged();

struct FoundImage {
  std::string reference;  // As dsec's own routes take it.
  json::object record;    // As docs/openapi.yaml has it.
};

Task<FoundImage> find_image(foreign::Api& api, const std::string& reference);

}  // namespace dsec::docker
