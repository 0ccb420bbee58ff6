#pragma once

#include <optional>
#include <string>
#include <vector>

#include "async/io.h"
#include "node/services.h"

// The image store's slow calls, for tasks on the loop.
namespace dsec::node {

struct ImportSpec {
  NewImage image;
  std::string at = "/";
  std::optional<std::string> owner;  // UID[:GID], for every entry.
  bool is_disk = false;              // And no tar.
};

async::Task<image::Image> import_image(Services& services, const ImportSpec& spec, async::Input& tar);
async::Task<image::Image> find_image(Services& services, const std::string& reference);
// For each layer, how much of its data this node has.
async::Task<std::vector<uint64_t>> measure_layers(Services& services, const image::Image& image);

async::Task<image::Image> name_image(Services& services, const std::string& reference, const NewImage& made);
async::Task<image::Image> remove_image(Services& services, const std::string& reference);
async::Task<std::vector<image::Image>> list_images(Services& services);
async::Task<store::Collected> collect_garbage(Services& services, bool is_dry_run);

}  // namespace dsec::node
