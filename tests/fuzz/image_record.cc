// An image's record in the shared store.

#include "digest/sha256.h"
#include "image/description.h"
#include "target.h"

namespace dsec::fuzz {

bool examine(std::string_view input) {
  const auto described =
      unless_refused({Code::unreadable_data}, [&] { return image::decode_described(input); });
  if (!described) return false;
  // These become the names of files and objects.
  for (const image::LayerInfo& layer : described->image.layers)
    REQUIRE(is_sha256_hex(layer.file()) && is_sha256_hex(described->packs.at(layer.file()).id));
  REQUIRE(described->image.base_layers < described->image.layers.size());
  const image::Described again = image::decode_described(image::encode(*described));
  REQUIRE(again.image.digest == described->image.digest && again.packs == described->packs);
  return true;
}

std::vector<std::string> seeds() {
  const std::string hash(64, 'a');
  const image::LayerInfo layer{"sha256:" + hash, 4096, 8192, 3};
  const image::Image image{.layers = {layer, layer},
                           .defaults = {.env = {"A=b"}, .cmd = {"sh"}},
                           .extras = "{}",
                           .base_layers = 1,
                           .makers = {"p"}};
  return {image::encode({image, {{hash, {hash, 4096, 100}}}})};
}

}  // namespace dsec::fuzz
