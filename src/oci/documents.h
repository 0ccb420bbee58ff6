#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "image/image.h"
#include "oci/platform.h"

// The JSON of Docker's schema 2 and of the OCI image format. What is wrong with it, or describes no image
// that can run here, is Code::invalid_image.
namespace dsec::oci {

inline constexpr uint64_t kMostManifestBytes = uint64_t{4} << 20;
inline constexpr uint64_t kMostConfigBytes = uint64_t{16} << 20;

struct Descriptor {
  std::string digest;  // Empty for a layer of `docker save`, which has a path instead.
  uint64_t size = 0;
  std::string path;
  bool is_manifest = false;
  std::optional<Platform> platform;
  std::vector<std::string> names;  // In the index of an OCI layout.
};

struct Manifest {
  bool is_index = false;
  std::vector<Descriptor> images;  // An index's, without attestations and other artifacts.
  Descriptor config;
  std::vector<Descriptor> layers;
};

struct Config {
  Platform platform;
  std::vector<std::string> diff_ids;
  image::Defaults defaults;
  std::string extras;  // See image::Image.

  std::string platform_text() const { return platform.architecture.empty() ? "" : platform.text(); }
};

Manifest parse_manifest(std::string_view text);
Config parse_config(std::string_view text);

// Throws Code::image_not_found, with the platforms on offer.
Descriptor choose(const std::vector<Descriptor>& images, const Platform& wanted);

std::string digest_of(std::string_view bytes);

// For a message: the first few, each in quotes.
std::string listed(const std::vector<std::string>& texts);

}  // namespace dsec::oci
