#include "oci/archive.h"

#include <algorithm>

#include "base/text.h"
#include "image/reference.h"
#include "oci/json.h"
#include "oci/layers.h"
#include "oci/names.h"

namespace dsec::oci {
namespace {

class Archive : public Blobs {
 public:
  explicit Archive(image::Staged& tree) : tree_(tree) {}

  bool is_flat = false;  // As `skopeo copy` to dir: leaves it, with each blob at the top under its digest.

  tar::Input open(const Descriptor& blob, size_t /*failed_tries*/) override {
    return file(path_of(blob)).read;
  }
  size_t most_tries() const override { return 1; }

  bool has(const std::string& path) { return tree_.open(path).has_value(); }
  Descriptor describe(const std::string& path) { return {.size = file(path).size, .path = path}; }

  // Other projects have files of these names too, so what is missing or doesn't fit is only a no.
  bool holds(const std::string& path, const std::function<bool(const Json&)>& fits) {
    if (!has(path)) return false;
    try {
      return fits(Json::parse(document(describe(path)), path));
    } catch (const Error& error) {
      if (error.fault() == Fault::platform) throw;
      return false;
    }
  }

 private:
  std::string path_of(const Descriptor& blob) const {
    if (!blob.path.empty()) return blob.path;
    const std::string hex = blob.digest.substr(kDigestPrefix.size());
    if (!is_flat) return "blobs/sha256/" + hex;
    return blob.is_manifest ? hex + ".manifest.json" : hex;
  }

  image::Staged::File file(const std::string& path) {
    auto file = tree_.open(path);
    if (!file) throw Error(Code::invalid_archive, "it lacks " + quote(path));
    return std::move(*file);
  }

  image::Staged& tree_;
};

bool is_docker_manifest(const Json& json) {
  const std::vector<Json> images = json.items();
  return !images.empty() && std::ranges::all_of(images, [](const Json& image) {
    return !image["Config"].text().empty() && !image["Layers"].texts().empty();
  });
}

// Tools spell a tag out in full, or put localhost/ before it. An OCI layout may have only what follows the
// colon.
bool is_tagged(const Descriptor& image, const std::string& name) {
  const Remote wanted = *locate(name, kDockerHub);
  return std::ranges::any_of(image.names, [&](const std::string& tag) {
    return tag == name || tag == wanted.name || tag == wanted.text() || tag == "localhost/" + wanted.name ||
           (image.names.size() == 1 && tag == wanted.version) || wanted.text() == "docker.io/" + tag ||
           wanted.text() == "docker.io/library/" + tag;
  });
}

// Of the entries that are left, each is for another platform, or all are one image.
std::vector<Descriptor> meant_by(const std::string& name, std::vector<Descriptor> images) {
  const auto is_other = [&](const Descriptor& image) { return !is_tagged(image, name); };
  if (!std::ranges::all_of(images, is_other)) std::erase_if(images, is_other);
  const Descriptor& first = images.front();
  const auto is_same = [&](const Descriptor& image) {
    return image.digest == first.digest && image.path == first.path;
  };
  if (std::ranges::all_of(images, is_same)) return {first};
  const auto is_kin = [&](const Descriptor& image) { return image.platform && image.names == first.names; };
  if (std::ranges::all_of(images, is_kin)) return images;
  std::vector<std::string> tags;
  for (const Descriptor& image : images) {
    tags.insert(tags.end(), image.names.begin(), image.names.end());
    if (image.names.empty()) tags.emplace_back("(no tag)");
  }
  throw Error(Code::invalid_argument,
              "it holds several images, and the name must be the tag of just one: " + listed(tags));
}

struct Contents {
  Descriptor config;
  std::vector<Descriptor> layers;
  std::string origin;
};

Contents saved_image(Archive& archive, const std::string& name) {
  const std::vector<Json> entries =
      Json::parse(archive.document(archive.describe("manifest.json")), "manifest.json").items();
  std::vector<Descriptor> configs(entries.size());
  std::ranges::transform(entries, configs.begin(), [](const Json& entry) {
    return Descriptor{.path = entry["Config"].text(), .names = entry["RepoTags"].texts()};
  });
  const std::string path = meant_by(name, configs).front().path;
  Contents contents{.config = archive.describe(path)};
  // The config is named after its digest, which is the image's id.
  std::string hex = path.substr(path.find_last_of("/:") + 1);
  hex = hex.substr(0, hex.find('.'));
  if (is_sha256_hex(hex)) contents.origin = contents.config.digest = std::string(kDigestPrefix) + hex;
  const Json& entry = entries[std::ranges::find(configs, path, &Descriptor::path) - configs.begin()];
  for (const std::string& layer : entry["Layers"].texts()) contents.layers.push_back(archive.describe(layer));
  return contents;
}

Contents laid_out_image(Archive& archive, const std::string& name) {
  const Platform host = parse_platform("");
  const Manifest index = parse_manifest(archive.document(archive.describe("index.json")));
  if (!index.is_index) throw Error(Code::invalid_archive, "its index.json is no index");
  const std::vector<Descriptor> meant = meant_by(name, index.images);
  const Descriptor top = meant.size() == 1 ? meant.front() : choose(meant, host);
  std::string digest = top.digest;
  const Manifest manifest = archive.image_in(parse_manifest(archive.document(top)), host, digest);
  return {manifest.config, manifest.layers, top.digest};
}

bool is_copy_of_skopeo(Archive& archive) {
  constexpr std::string_view kMark = "Directory Transport Version: ";
  if (!archive.has("version") || !archive.has("manifest.json")) return false;
  const Descriptor version = archive.describe("version");
  return version.size < 2 * kMark.size() && archive.document(version).starts_with(kMark);
}

Contents copied_image(Archive& archive) {
  archive.is_flat = true;
  const std::string top = archive.document(archive.describe("manifest.json"));
  std::string digest = digest_of(top);
  const Manifest manifest = archive.image_in(parse_manifest(top), parse_platform(""), digest);
  return {manifest.config, manifest.layers, digest_of(top)};
}

std::optional<Contents> contents_of(Archive& archive, const std::string& name) {
  // Docker 25 writes both forms. Its index may list platforms whose layers it left out.
  if (archive.holds("manifest.json", is_docker_manifest)) return saved_image(archive, name);
  if (is_copy_of_skopeo(archive)) return copied_image(archive);
  if (archive.holds("oci-layout",
                    [](const Json& json) { return !json["imageLayoutVersion"].text().empty(); })) {
    return laid_out_image(archive, name);
  }
  const auto names_a_layer = [&](const Json& json) {
    for (const Json& repository : json.members()) {
      for (const Json& id : repository.members()) {
        if (archive.has(id.text() + "/layer.tar")) return true;
      }
    }
    return false;
  };
  if (!archive.holds("repositories", names_a_layer)) return std::nullopt;
  throw Error(Code::invalid_archive, "its manifest.json is damaged, or missing as before Docker 1.10");
}

}  // namespace

std::optional<image::Image> import_archive(image::Store& store, const std::string& name, image::Staged& tree,
                                           const image::Maker& maker, const std::stop_token& stop) {
  Archive archive(tree);
  Job job{.maker = maker};
  const std::stop_callback on_stop(stop, [&] { job.is_cancelled = true; });
  try {
    const std::optional<Contents> contents =
        contents_of(archive, std::string(image::split_project(name).rest));
    if (!contents) return std::nullopt;
    const Config config = parse_config(archive.document(contents->config));
    const auto layers = convert_layers(store, archive, contents->layers, config, job);
    return store.assemble(name, layers,
                          {config.defaults, contents->origin, config.platform_text(), config.extras}, maker);
  } catch (const Error& error) {
    // Sending the same archive again won't help.
    throw(error.code() == Code::digest_mismatch ? error.blamed_on(Fault::request) : error)
        .within("the image archive");
  }
}

}  // namespace dsec::oci
