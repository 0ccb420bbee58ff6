#include "oci/export.h"

#include <fmt/chrono.h>
#include <unistd.h>

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <boost/json/value_from.hpp>
#include <set>

#include "base/text.h"
#include "base/units.h"
#include "digest/sha256.h"
#include "image/view.h"
#include "oci/documents.h"
#include "tar/compress.h"
#include "tree/path.h"
#include "tree/relay.h"

namespace dsec::oci {
namespace {

namespace json = boost::json;

// Spells what a layer deletes and hides as OCI's markers.
class WithMarkers : public tree::Relay {
 public:
  using Relay::Relay;

  void begin(const tree::Entry& entry) override {
    const std::string_view name = tree::last_part_of(entry.path);
    if (name.starts_with(".wh.")) {
      throw Error(Code::invalid_image, "no OCI image can hold " + quote("/" + entry.path) +
                                           ": such a name marks a deletion there");
    }
    if (entry.role == tree::Role::whiteout)
      return Relay::begin({.path = tree::join(tree::parent_of(entry.path), ".wh." + std::string(name))});
    Relay::begin(entry);
    if (entry.role == tree::Role::opaque) Relay::begin({.path = entry.path + "/.wh..wh..opq"});
  }
};

std::string digest_in(Sha256& hash) { return std::string(kDigestPrefix) + to_hex(hash.finish()); }

std::string config_of(const image::Image& image, const json::array& diff_ids) {
  json::object settings = image.extras.empty() ? json::object() : json::parse(image.extras).as_object();
  const auto set = [&](const char* name, const auto& value) {
    if (!value.empty()) settings[name] = json::value_from(value);
  };
  set("Env", image.defaults.env);
  set("User", image.defaults.user);
  set("WorkingDir", image.defaults.workdir);
  set("Entrypoint", image.defaults.entrypoint);
  set("Cmd", image.defaults.cmd);
  const Platform platform = parse_platform(image.platform);
  json::object config{{"created", fmt::format("{:%FT%TZ}", fmt::gmtime(image.created_at))},
                      {"architecture", platform.architecture},
                      {"os", platform.os},
                      {"rootfs", {{"type", "layers"}, {"diff_ids", diff_ids}}}};
  if (!platform.variant.empty()) config["variant"] = platform.variant;
  if (settings.contains("Author")) config["author"] = settings["Author"];
  settings.erase("Author");
  config["config"] = std::move(settings);
  return json::serialize(config);
}

// Its digest must be known before it can be sent, so it waits in a file.
class Spool {
 public:
  explicit Spool(const image::Store& store) : file_(store.make_scratch_file()) {}

  void write(std::string_view data) {
    hash_.add(data);
    size_ += data.size();
    write_all(file_.get(), data);
  }

  json::object put(const char* type, std::set<std::string>& done, const PutBlob& put) {
    const std::string digest = digest_in(hash_);
    check(::lseek(file_.get(), 0, SEEK_SET), "read a layer to export");
    if (done.insert(digest).second) put(digest, size_, file_.get());
    return {{"mediaType", type}, {"digest", digest}, {"size", size_}};
  }

 private:
  Fd file_;
  Sha256 hash_;
  uint64_t size_ = 0;
};

std::string blob_path(std::string_view digest) {
  return "blobs/sha256/" + std::string(digest.substr(kDigestPrefix.size()));
}

}  // namespace

std::string export_blobs(image::Store& store, const image::Stack& stack, bool is_compressed, Job& job,
                         const PutBlob& put) {
  std::set<std::string> done;
  json::array layers;
  json::array diff_ids;
  job.layers_total = stack.volumes.size();
  for (const image::Volume& volume : stack.volumes) {
    Spool spool(store);
    const tar::Output to_spool = [&](std::string_view data) { spool.write(data); };
    Sha256 tar_hash;
    const auto write_tar = [&](const tar::Output& output) {
      const auto writer = tar::make_writer([&](std::string_view data) {
        job.check();
        job.bytes_done += data.size();
        if (is_compressed) tar_hash.add(data);
        output(data);
      });
      WithMarkers marked(*writer);
      store.view({volume}).send_layer(0, marked);
      writer->finish();
    };
    is_compressed ? tar::gzip(write_tar, to_spool) : write_tar(to_spool);
    layers.push_back(spool.put(is_compressed ? "application/vnd.oci.image.layer.v1.tar+gzip"
                                             : "application/vnd.oci.image.layer.v1.tar",
                               done, put));
    diff_ids.push_back(is_compressed ? json::value(digest_in(tar_hash)) : layers.back().at("digest"));
    ++job.layers_done;
  }
  Spool config(store);
  config.write(config_of(stack.images[0], diff_ids));
  return json::serialize(
      json::object{{"schemaVersion", 2},
                   {"mediaType", kManifestType},
                   {"config", config.put("application/vnd.oci.image.config.v1+json", done, put)},
                   {"layers", layers}});
}

void export_archive(image::Store& store, const image::Stack& stack, const std::string& name, Job& job,
                    const tar::Output& output) {
  const auto archive = tar::make_writer(output);
  const auto add = [&](const std::string& path, const std::string& text) {
    archive->begin({.path = path, .mode = 0644, .size = text.size()});
    archive->write(text);
  };
  for (const char* path : {"blobs", "blobs/sha256"})
    archive->begin({.path = path, .kind = tree::Kind::directory, .mode = 0755});
  const std::string manifest =
      export_blobs(store, stack, false, job, [&](const std::string& digest, uint64_t size, int file) {
        archive->begin({.path = blob_path(digest), .mode = 0644, .size = size});
        std::string buffer(256 * kKiB, '\0');
        while (const size_t count = read_some(file, buffer)) archive->write({buffer.data(), count});
      });
  add(blob_path(digest_of(manifest)), manifest);

  json::object entry{
      {"mediaType", kManifestType}, {"digest", digest_of(manifest)}, {"size", manifest.size()}};
  json::array tags;
  if (!name.empty()) {
    entry["annotations"] = {{"io.containerd.image.name", name},
                            {"org.opencontainers.image.ref.name", name.substr(name.rfind(':') + 1)}};
    tags.emplace_back(name);
  }
  const json::value parts = json::parse(manifest);
  json::array layers;
  for (const json::value& layer : parts.at("layers").as_array())
    layers.emplace_back(blob_path(layer.at("digest").as_string()));
  const json::object for_docker{{"Config", blob_path(parts.at("config").at("digest").as_string())},
                                {"RepoTags", tags},
                                {"Layers", layers}};
  add("manifest.json", "[" + json::serialize(for_docker) + "]");
  add("oci-layout", R"({"imageLayoutVersion":"1.0.0"})");
  add("index.json",
      R"({"schemaVersion":2,"mediaType":"application/vnd.oci.image.index.v1+json","manifests":[)" +
          json::serialize(entry) + "]}");
  archive->finish();
}

}  // namespace dsec::oci
