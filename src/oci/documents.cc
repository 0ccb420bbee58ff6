#include "oci/documents.h"

#include <algorithm>
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <limits>

#include "base/error.h"
#include "base/text.h"
#include "digest/sha256.h"
#include "oci/json.h"

namespace dsec::oci {
namespace {

constexpr size_t kMostListed = 30;

Error invalid(std::string why) { return {Code::invalid_image, std::move(why)}; }

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

// It goes into URLs and paths.
std::string checked_digest(std::string digest) {
  if (is_digest(digest)) return digest;
  throw invalid("a digest must be 'sha256:' and 64 hex digits, not " + quote(digest));
}

Descriptor descriptor_of(const Json& json) {
  return {.digest = checked_digest(json["digest"].text()), .size = json["size"].count()};
}

Platform platform_in(const Json& json) {
  return platform_of(json["os"].text(), json["architecture"].text(), json["variant"].text());
}

// Some old tools left the type out, or called it bytes.
bool is_config_type(std::string_view type) {
  return type == "application/vnd.oci.image.config.v1+json" ||
         type == "application/vnd.docker.container.image.v1+json" || type == "application/octet-stream" ||
         type.empty();
}

bool is_image(const Json& entry) {
  const std::string type = entry["mediaType"].text();
  const bool is_manifest = type.empty() ||
                           type.starts_with("application/vnd.docker.distribution.manifest.") ||
                           type == "application/vnd.oci.image.manifest.v1+json" ||
                           type == "application/vnd.oci.image.index.v1+json";
  return is_manifest && is_config_type(entry["artifactType"].text()) &&
         !entry["annotations"]["vnd.docker.reference.type"] && entry["platform"]["os"].text() != "unknown";
}

Descriptor image_of(const Json& entry) {
  Descriptor image = descriptor_of(entry);
  image.is_manifest = true;
  if (!entry["platform"]["os"].text().empty()) image.platform = platform_in(entry["platform"]);
  for (const char* key : {"io.containerd.image.name", "org.opencontainers.image.ref.name"}) {
    if (const Json name = entry["annotations"][key]) image.names.push_back(name.text());
  }
  return image;
}

// The compression is told by the bytes, since registries hold layers whose type is wrong about it.
Descriptor layer_of(const Json& json) {
  const std::string type = json["mediaType"].text();
  if (contains(type, ".foreign.") || contains(type, ".nondistributable.")) {
    throw invalid("it has a foreign layer, which lies outside the registry and is not fetched");
  }
  if (contains(type, "+encrypted")) throw invalid("it has an encrypted layer");
  if (!type.empty() && !type.starts_with("application/vnd.oci.image.layer.v1.tar") &&
      !type.starts_with("application/vnd.docker.image.rootfs.diff.tar")) {
    throw invalid("it is no container image: it has a layer of type " + quote(type));
  }
  return descriptor_of(json);
}

// What is of the wrong kind, or too large, is dropped: no sandbox needs it.
std::string extras_in(const Json& config) {
  namespace json = boost::json;
  json::object extras;
  const auto take = [&](const char* name, const Json& part, json::kind kind) {
    if (!part || part.value()->kind() != kind || json::serialize(*part.value()).size() <= 2) return;
    const json::array* const list = part.value()->if_array();
    json::error_code not_utf8;
    json::parse(json::serialize(*part.value()), not_utf8);
    if (!not_utf8 && (list == nullptr || std::ranges::all_of(*list, &json::value::is_string)))
      extras[name] = *part.value();
  };
  for (const char* name : {"Labels", "ExposedPorts", "Volumes", "Healthcheck"})
    take(name, config["config"][name], json::kind::object);
  for (const char* name : {"Shell", "OnBuild"}) take(name, config["config"][name], json::kind::array);
  take("StopSignal", config["config"]["StopSignal"], json::kind::string);
  take("Author", config["author"], json::kind::string);
  std::string text = json::serialize(extras);
  return extras.empty() || text.size() > image::kMostExtrasBytes ? "" : text;
}

}  // namespace

Manifest parse_manifest(std::string_view text) {
  const Json json = Json::parse(text, "the manifest");
  if (json["schemaVersion"].count() == 1) {
    throw invalid(
        "its manifest is of schema 1, which Docker has dropped too; convert it with `skopeo copy -f v2s2`");
  }
  if (json["schemaVersion"].count() != 2) throw invalid("its manifest is not of schema 2");
  Manifest manifest{.is_index = !json["config"]};
  if (manifest.is_index) {
    for (const Json& entry : json["manifests"].items()) {
      if (is_image(entry)) manifest.images.push_back(image_of(entry));
    }
    if (manifest.images.empty()) throw invalid("its index lists no container image");
    return manifest;
  }
  for (const std::string& type : {json["artifactType"].text(), json["config"]["mediaType"].text()}) {
    if (!is_config_type(type)) throw invalid("it is no container image, but of type " + quote(type));
  }
  manifest.config = descriptor_of(json["config"]);
  for (const Json& layer : json["layers"].items()) manifest.layers.push_back(layer_of(layer));
  return manifest;
}

Config parse_config(std::string_view text) {
  const Json json = Json::parse(text, "the image's config");
  const Json settings = json["config"];
  Config config{.platform = platform_in(json),
                .defaults = {.env = settings["Env"].texts(),
                             .user = settings["User"].text(),
                             .workdir = settings["WorkingDir"].text(),
                             .entrypoint = settings["Entrypoint"].texts(),
                             .cmd = settings["Cmd"].texts()},
                .extras = extras_in(json)};
  if (config.platform.os.empty()) config.platform.os = "linux";
  if (config.platform.os != "linux")
    throw invalid("it is for " + quote(config.platform.os) + ", not for Linux");
  for (std::string& id : json["rootfs"]["diff_ids"].texts())
    config.diff_ids.push_back(checked_digest(std::move(id)));
  return config;
}

Descriptor choose(const std::vector<Descriptor>& images, const Platform& wanted) {
  // An entry with no platform is for any, and the last resort.
  const auto rank = [&](const Descriptor& image) {
    return image.platform ? fitness(*image.platform, wanted) : std::numeric_limits<double>::lowest();
  };
  const auto best = std::ranges::max_element(images, {}, rank);
  if (rank(*best)) return *best;
  std::vector<std::string> offered(images.size());
  std::ranges::transform(images, offered.begin(),
                         [](const Descriptor& image) { return image.platform->text(); });
  throw Error(Code::image_not_found,
              "it has no image for " + wanted.text() + ", only for " + listed(offered));
}

std::string digest_of(std::string_view bytes) { return std::string(kDigestPrefix) + sha256_hex(bytes); }

std::string listed(const std::vector<std::string>& texts) {
  std::string list;
  for (size_t i = 0; i < std::min(texts.size(), kMostListed); ++i)
    list += (i > 0 ? ", " : "") + quote(texts[i]);
  if (texts.size() > kMostListed) list += " and " + std::to_string(texts.size() - kMostListed) + " more";
  return list;
}

}  // namespace dsec::oci
