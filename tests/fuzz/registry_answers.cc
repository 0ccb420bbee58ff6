// What a registry says: a challenge, a manifest or an image's config.

#include <boost/json/parse.hpp>

#include "digest/sha256.h"
#include "image/description.h"
#include "oci/challenge.h"
#include "oci/documents.h"
#include "target.h"

namespace dsec::fuzz {
namespace {

bool examine_challenge(std::string_view text) {
  oci::Challenges challenges;
  oci::parse_challenges(text, challenges);
  for (const auto& [scheme, parameters] : challenges) {
    size_t bytes = scheme.size();
    for (const auto& [name, value] : parameters) bytes += name.size() + value.size();
    REQUIRE(bytes <= text.size());
  }
  return challenges["bearer"].contains("realm");
}

// Digests go into URLs and paths.
bool examine_manifest(std::string_view text) {
  const auto manifest = unless_refused({Code::invalid_image}, [&] { return oci::parse_manifest(text); });
  if (!manifest) return false;
  for (const oci::Descriptor& layer : manifest->layers)
    REQUIRE(is_digest(layer.digest) && layer.size <= INT64_MAX);
  const auto next = unless_refused({Code::image_not_found}, [&] {
    return manifest->is_index ? oci::choose(manifest->images, {"linux", "amd64", "v2"}) : manifest->config;
  });
  REQUIRE(!next || is_digest(next->digest));
  return true;
}

// An image that has been pulled must be read back from its record.
bool examine_config(std::string_view text) {
  const auto config = unless_refused({Code::invalid_image}, [&] { return oci::parse_config(text); });
  if (!config) return false;
  REQUIRE(std::ranges::all_of(config->diff_ids, is_digest));
  const std::string hash(64, 'a');
  const image::Image image{.layers = {{"sha256:" + hash}},
                           .defaults = config->defaults,
                           .platform = config->platform_text(),
                           .extras = config->extras};
  const image::Image stored = image::decode_described(image::encode({image, {{hash, {hash}}}})).image;
  REQUIRE(stored.defaults == image.defaults && stored.platform == image.platform);
  REQUIRE(stored.extras.empty() || boost::json::parse(stored.extras).is_object());
  return true;
}

}  // namespace

bool examine(std::string_view input) {
  const bool are_taken[] = {examine_challenge(input), examine_manifest(input), examine_config(input)};
  return std::ranges::count(are_taken, true) > 0;
}

std::vector<std::string> seeds() {
  const std::string digest = "\"sha256:" + std::string(64, 'a') + "\"";
  return {
      R"(Basic realm=a, Bearer realm="https://a.test/\"t",service=b)",
      R"({"schemaVersion":2,"config":{"digest":)" + digest + R"(,"size":1},"layers":[{"digest":)" + digest +
          R"(,"mediaType":"application/vnd.oci.image.layer.v1.tar"}]})",
      R"({"schemaVersion":2,"manifests":[{"digest":)" + digest +
          R"(,"platform":{"os":"linux","architecture":"amd64","variant":"v2"},"annotations":{}}]})",
      R"({"architecture":"arm64","author":"a","rootfs":{"diff_ids":[)" + digest +
          R"(]},"config":{"Env":["A=b"],"Cmd":"c","User":"u","Healthcheck":{"Retries":1e3},"Shell":["s"]}})"};
}

}  // namespace dsec::fuzz
