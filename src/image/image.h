#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "store/pack.h"

namespace dsec::image {

struct LayerInfo {
  std::string digest;  // "sha256:...", of the metadata, which pins the data.
  uint64_t metadata_bytes = 0;
  uint64_t data_bytes = 0;
  uint64_t inodes = 0;
  std::string source;  // The digest of the uncompressed OCI layer that it was made from, if any.

  std::string file() const { return digest.substr(digest.find(':') + 1); }  // The metadata's SHA-256.
};

// What a Docker image says of how to run it. What it doesn't say is empty.
struct Defaults {
  std::vector<std::string> env;  // NAME=VALUE
  std::string user;
  std::string workdir;
  std::vector<std::string> entrypoint;
  std::vector<std::string> cmd;

  void set_variable(const std::string& name, const std::string& value) {
    const auto has_name = [&](const std::string& pair) { return pair.starts_with(name + "="); };
    const auto last = std::find_if(env.rbegin(), env.rend(), has_name);
    (last == env.rend() ? env.emplace_back() : *last) = name + "=" + value;
  }

  bool operator==(const Defaults&) const = default;
};

struct Image {
  // "name:tag", or "name@sha256:..." if it was pulled by a registry's digest; after "project::" unless it is
  // the root's. Empty if it has no name.
  std::string name;
  std::string digest;             // Of its layers and defaults.
  int64_t created_at = 0;         // Unix seconds, when the name was set.
  std::vector<LayerInfo> layers;  // Lowest first.
  Defaults defaults;
  std::string origin;      // The digest that its registry or archive knows it by, if it came from one.
  std::string platform;    // Such as "linux/amd64", if it came with a config.
  bool is_shared = false;  // It is in the shared store.

  // The rest of a Docker config, such as Labels, as a JSON object; or empty. It is only passed on to builds
  // and exports, so the digest leaves it out.
  std::string extras;

  // So many of the lowest layers are the base that it was packed on. Over another image they are left out.
  uint64_t base_layers = 0;

  std::vector<std::string> makers;  // The principals of whoever set the name. See Maker.
};

inline constexpr size_t kMostLayers = 256;
inline constexpr size_t kMostExtrasBytes = size_t{256} << 10;

// An absolute path on this node, or a pack of the shared store.
using BlobPlace = std::variant<std::string, store::Pack>;

// One EROFS file system to mount. Equal keys mean equal contents, so one mount can serve them all.
struct Volume {
  std::string key;
  std::string metadata_path;     // Absolute.
  std::vector<BlobPlace> blobs;  // In the order of the device table. May be empty.
  size_t image = 0;              // Which of its stack's it comes from.
};

struct Contents;

// Images fitted onto each other. Its files and packs stay for as long as it lives.
struct Stack {
  std::vector<Image> images;                              // As asked for.
  std::vector<Volume> volumes;                            // Lowest first, for overlayfs. No key comes twice.
  std::vector<std::shared_ptr<const Contents>> contents;  // Of each image.
};

}  // namespace dsec::image
