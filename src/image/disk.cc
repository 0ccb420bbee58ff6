#include "image/disk.h"

#include <fcntl.h>
#include <unistd.h>

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <boost/json/value_from.hpp>
#include <boost/json/value_to.hpp>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "image/contents.h"
#include "image/erofs_reader.h"
#include "image/view.h"
#include "tree/path.h"

namespace dsec::image {
namespace {

constexpr uint64_t kDiskVersion = 1;
constexpr const char* kDiskLabel = "dsec.disk";
constexpr const char* kManifestName = "manifest.json";
constexpr const char* kDiskPrefix = "disk-";
constexpr const char* kStatePrefix = "state-";

void visit_hardware(auto& hardware, const auto& visit) {
  visit("firmware", hardware.firmware);
  visit("disk_bus", hardware.disk_bus);
  visit("network_card", hardware.network_card);
  visit("display", hardware.display);
  visit("screen_width", hardware.screen_width);
  visit("screen_height", hardware.screen_height);
  visit("agent", hardware.agent);
  visit("memory_mb", hardware.memory_mb);
  visit("cores", hardware.cores);
  visit("processor", hardware.processor);
}

boost::json::object json_of_hardware(const Hardware& hardware) {
  boost::json::object object;
  visit_hardware(hardware, [&](const char* name, const auto& field) { object[name] = field; });
  return object;
}

Hardware hardware_in(const boost::json::value& object) {
  Hardware hardware;
  visit_hardware(hardware, [&]<typename Field>(const char* name, Field& field) {
    field = boost::json::value_to<Field>(object.at(name));
  });
  return hardware;
}

Error broken_disk(const std::string& what) {
  return {Code::invalid_image, "the disk's image is damaged: " + what};
}

DiskManifest decode_manifest(const std::string& text) try {
  const boost::json::value object = boost::json::parse(text);
  if (object.at("version") != kDiskVersion)
    throw Error(Code::unreadable_data, "the disk is from a newer dsec");
  DiskManifest manifest{.bytes = object.at("bytes").to_number<uint64_t>(),
                        .disks = object.at("disks").to_number<uint64_t>(),
                        .states = object.at("states").to_number<uint64_t>(),
                        .has_outline = object.at("has_outline").as_bool()};
  if (!object.at("hardware").is_null()) manifest.hardware = hardware_in(object.at("hardware"));
  if (manifest.disks < 1 || std::max(manifest.disks, manifest.states) > kMostDiskFiles ||
      (manifest.states > 0 && !manifest.hardware))
    throw broken_disk("its manifest makes no sense");
  return manifest;
} catch (const Error&) {
  throw;
} catch (const std::exception&) {
  throw broken_disk("its manifest can't be read");
}

Layer keep_file(Store& store, const std::string& name, int file) {
  return store.keep(*store.stage("/", [&](tree::Sink& sink) {
    const uint64_t size = check(::lseek(file, 0, SEEK_END), "size a disk");
    sink.begin({.path = tree::join(kDiskDirectory, name), .mode = 0444, .size = size});
    std::string buffer(kMiB, '\0');
    for (uint64_t at = 0; at < size; at += buffer.size()) {
      buffer.resize(std::min<uint64_t>(buffer.size(), size - at));
      if (read_full_at(file, buffer, at) < buffer.size())
        throw Error(Code::internal, "a disk shrank while it was stored");
      sink.write(buffer);
    }
  }));
}

bool is_layer_of_state(const Contents& contents, const LayerInfo& layer) {
  FileTree tree =
      read_erofs(open_at(AT_FDCWD, std::get<std::string>(contents.places.at(layer.file())), O_RDONLY));
  Node* const directory = tree.child(tree.root(), kDiskDirectory);
  return directory != nullptr && directory->is_directory() && tree.children(*directory).size() == 1 &&
         tree.children(*directory).begin()->first.starts_with(kStatePrefix);
}

}  // namespace

std::string encode(const Hardware& hardware) { return boost::json::serialize(json_of_hardware(hardware)); }
Hardware decode_hardware(std::string_view text) { return hardware_in(boost::json::parse(text)); }

Use use_of(const Image& image) {
  if (image.extras.find(kDiskLabel) == std::string::npos) return Use::files;
  const boost::json::value extras = boost::json::parse(image.extras);
  boost::system::error_code missing;
  const auto* const label = extras.find_pointer(std::string("/Labels/") + kDiskLabel, missing);
  return label == nullptr ? Use::files : *label == "snapshot" ? Use::snapshot : Use::disk;
}

void require_fitting_images(const Stack& stack, bool is_full_vm) {
  for (const Image& image : stack.images) {
    const bool is_disk = use_of(image) != Use::files;
    if (is_disk == (is_full_vm && &image == stack.images.data())) continue;
    throw Error(Code::invalid_image, quote(image.name.empty() ? image.digest : image.name) +
                                         (is_disk ? " is a VM's disk, which only the backend 'fullvm' boots"
                                                  : " is no disk; make one with `dsec image import --disk`"));
  }
}

std::string_view name_of(Use use) {
  return use == Use::files ? "files" : use == Use::disk ? "disk" : "snapshot";
}

Disk read_disk(Store& store, const Stack& stack) {
  std::vector<Volume> volumes = stack.volumes;
  std::erase_if(volumes, [](const Volume& volume) { return volume.image > 0; });
  View view = store.view(std::move(volumes));
  Disk disk{decode_manifest(view.read_start(tree::join(kDiskDirectory, kManifestName), 64 * kKiB))};
  for (const auto& [prefix, count] :
       {std::pair(kDiskPrefix, disk.manifest.disks), {kStatePrefix, disk.manifest.states}}) {
    for (uint64_t index = 0; index < count; ++index) {
      const std::string name = prefix + std::to_string(index);
      const Overlaid file = view.at(tree::join(kDiskDirectory, name));
      const BlobPlace* const place = file.is_file() ? view.blob_that_is(file) : nullptr;
      if (place == nullptr) throw broken_disk(quote(name) + " is missing, or not alone in its layer");
      disk.files.push_back({*place, file.node()->size});
    }
  }
  return disk;
}

std::vector<Layer> layers_of_disk(Store& store, const Stack& stack, bool with_states) {
  std::vector<Layer> layers = store.layers_of(stack, 1);
  std::erase_if(layers, [&](const Layer& layer) {
    return !with_states && is_layer_of_state(*stack.contents[0], layer->info);
  });
  return layers;
}

Layer keep_disk_file(Store& store, uint64_t index, int file) {
  return keep_file(store, kDiskPrefix + std::to_string(index), file);
}

Layer keep_state_file(Store& store, uint64_t index, int file) {
  return keep_file(store, kStatePrefix + std::to_string(index), file);
}

void send_manifest(const DiskManifest& manifest, tree::Sink& sink) {
  const std::string text = boost::json::serialize(boost::json::object{
      {"version", kDiskVersion},
      {"bytes", manifest.bytes},
      {"disks", manifest.disks},
      {"states", manifest.states},
      {"has_outline", manifest.has_outline},
      {"hardware", manifest.hardware ? boost::json::value(json_of_hardware(*manifest.hardware)) : nullptr}});
  sink.begin({.path = tree::join(kDiskDirectory, kManifestName), .mode = 0444, .size = text.size()});
  sink.write(text);
}

Heritage heritage_of_disk(const DiskManifest& manifest, Defaults defaults) {
  const boost::json::object labels{{kDiskLabel, name_of(manifest.states > 0 ? Use::snapshot : Use::disk)}};
  return {.defaults = std::move(defaults),
          .extras = boost::json::serialize(boost::json::object{{"Labels", labels}})};
}

}  // namespace dsec::image
