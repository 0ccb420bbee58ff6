#include "image/store.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <filesystem>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "base/units.h"
#include "digest/sha256.h"
#include "image/erofs_reader.h"
#include "image/store_parts.h"

namespace dsec::image {
namespace {

using Durability = FilePool::Durability;

constexpr size_t kMostImagesInStack = 256;
constexpr uint64_t kMostMetadataBytes = 512 * kMiB;

Error not_found(const std::string& reference) {
  return {Code::image_not_found, "there is no image " + quote(reference)};
}

// Merging holds all the layers' trees in memory, and a manifest can list a large one many times.
void require_within_limits(const std::vector<Layer>& layers) {
  if (layers.size() > kMostLayers) throw Error(Code::limit_exceeded, "an image has at most 256 layers");
  uint64_t bytes = 0;
  for (const Layer& layer : layers) bytes += layer->info.metadata_bytes;
  if (layers.size() > 1 && bytes > kMostMetadataBytes) {
    throw Error(Code::limit_exceeded, "an image's layers have at most 512 MiB of metadata together");
  }
}

// Sorted by name. Of two with one name, the shared store's is the one that counts.
std::vector<Image> unite(std::vector<Image> shared, const std::vector<Image>& local) {
  shared.insert(shared.end(), local.begin(), local.end());
  std::ranges::stable_sort(shared, {}, &Image::name);
  shared.erase(std::ranges::unique(shared, {}, &Image::name).begin(), shared.end());
  return shared;
}

std::string make_directory(const std::string& directory) {
  std::error_code error;
  std::filesystem::create_directories(directory + "/files", error);
  std::string path = error ? "" : std::filesystem::canonical(directory, error).string();
  if (error) throw system_error("make directory " + directory, error.value());
  return path;
}

// A second user would sweep away what the first is importing.
Fd lock_directory(const std::string& path) {
  Fd directory = open_at(AT_FDCWD, path, O_RDONLY | O_DIRECTORY);
  if (::flock(directory.get(), LOCK_EX | LOCK_NB) == 0) return directory;
  if (errno == EWOULDBLOCK) throw Error(Code::unavailable, "another dsec is using the images in " + path);
  throw system_error("lock " + path);
}

}  // namespace

Store::Parts::Parts(const std::string& directory, const Sharing& sharing)
    : path(make_directory(directory)), lock(lock_directory(path)), local(path), objects(sharing.objects) {
  check(::fsync(lock.get()), "sync " + path);
  check(::fsync(open_at(lock.get(), "..", O_RDONLY).get()), "sync the parent of " + path);
  if (objects) shared.emplace(path + "/shared", sharing, [this] { stacks->sweep(); });
}

Store::Store(const std::string& directory, const Sharing& sharing)
    : parts_(std::make_unique<Parts>(directory, sharing)) {}
Store::~Store() = default;

void Store::set_accountant(Accountant* accountant) { parts_->accountant = accountant; }

bool Store::is_shared() const { return parts_->shared.has_value(); }

store::Objects* Store::shared_objects() const { return parts_->objects.get(); }

void Store::forget_names() {
  if (parts_->shared) parts_->shared->forget_names();
}

Image Store::import(const std::string& name, const std::string& at, const Source& source,
                    const Maker& maker) {
  name_for_new_image(name);
  return import(name, *stage(at, maker.bounded(source)), maker);
}

std::unique_ptr<Staged> Store::stage(const std::string& at, const Source& source) {
  return parts_->stage(at, source);
}

Image Store::import(const std::string& name, Staged& staged, const Maker& maker) {
  return assemble(name, {keep(staged)}, {}, maker);
}

Image Store::import_internal(const Source& source) {
  FilePool& pool = *parts_->local.pool();
  StoredLayer layer = StagedLayer(pool, "/", source, BlobUse::kept).keep_in(pool, Durability::derived);
  Image image{.layers = {layer.info}};
  image.digest = digest_of(image);
  parts_->local.put_unnamed(image, std::move(layer.pins));
  return image;
}

Layer Store::convert(const std::string& digest, const Source& source, Reuse reuse, const Maker& maker) {
  if (!is_digest(digest)) {
    throw Error(Code::invalid_image, "a layer's digest must be a SHA-256, not " + quote(digest));
  }
  auto& shared = parts_->shared;
  if (reuse == Reuse::nothing && !shared) {
    throw Error(
        Code::invalid_argument,
        "force repairs only a shared store; here, remove the image, run `dsec image gc`, and pull it again");
  }
  const std::string key = maker.own_key(digest);
  const KeyedMutex::Lock once(parts_->converting, key);
  std::shared_ptr<StoredLayer> layer = reuse == Reuse::known_layers ? parts_->recall(key) : nullptr;
  if (!layer) {
    layer = parts_->keep(*parts_->stage("/", maker.bounded(source)));
    remember(key, layer);
  }
  layer->info.source = digest;
  return layer;
}

Image Store::assemble(const std::string& name, const std::vector<Layer>& layers, const Heritage& heritage,
                      const Maker& maker) {
  if (layers.empty()) {
    return assemble(name, {parts_->keep(*parts_->stage("/", [](tree::Sink& /*sink*/) {}))}, heritage, maker);
  }
  require_within_limits(layers);
  Described described{{.name = name_for_new_image(name, heritage.origin),
                       .created_at = std::time(nullptr),
                       .defaults = heritage.defaults,
                       .origin = heritage.origin,
                       .platform = heritage.platform,
                       .is_shared = parts_->shared.has_value(),
                       .extras = heritage.extras,
                       .base_layers = heritage.base_layers,
                       .makers = maker.principals}};
  Image& image = described.image;
  std::vector<FilePool::Pin> pins;
  for (const Layer& layer : layers) {
    image.layers.push_back(layer->info);
    pins.insert(pins.end(), layer->pins.begin(), layer->pins.end());
    described.packs.insert(layer->packs.begin(), layer->packs.end());
  }
  image.digest = digest_of(image);
  parts_->change_name(image.name, &image, maker, [&] {
    if (!parts_->shared) return parts_->local.put(image, pins);
    parts_->shared->put(described);
    parts_->local.erase(image.name, "");  // It would be hidden.
  });
  return image;
}

Image Store::find(const std::string& text) const {
  const Reference reference = parse_reference(text);
  const std::optional<HeldImage> local = parts_->local.take(reference);
  if (parts_->must_ask_store(reference, local.has_value())) {
    if (auto image = parts_->shared->find(reference, local.has_value())) return std::move(*image);
  }
  if (!local) throw not_found(text);
  return local->image;
}

std::vector<uint64_t> Store::bytes_at_hand(const Image& image,
                                           const std::function<uint64_t(const store::Pack&)>& in_cache) {
  std::vector<uint64_t> bytes(image.layers.size());
  if (!image.is_shared) {
    std::ranges::transform(image.layers, bytes.begin(), &LayerInfo::data_bytes);
    return bytes;
  }
  // Only the metadata says which packs are whose, and a node that has read nothing needn't fetch that.
  const Reference reference = parse_reference(image.name.empty() ? image.digest : image.name);
  const auto is_cached = [&](const auto& item) { return in_cache(item.second) > 0; };
  if (std::ranges::none_of(parts_->shared->packs_of(reference), is_cached)) return bytes;
  const std::optional<HeldImage> held = parts_->shared->take(reference, false);
  if (!held || held->image.digest != image.digest) throw not_found(image.digest);
  const auto& places = held->contents->places;
  for (size_t index = 0; index < bytes.size(); ++index) {
    const auto& metadata = std::get<std::string>(places.at(image.layers[index].file()));
    for (const FileTree tree = read_erofs(open_at(AT_FDCWD, metadata, O_RDONLY));
         const Blob& blob : tree.blobs)
      bytes[index] += in_cache(held->contents->packs.at(blob.sha256));
    bytes[index] = std::min(bytes[index], image.layers[index].data_bytes);
  }
  return bytes;
}

std::vector<Image> Store::look_up(const std::string& text) const {
  const Reference reference = parse_reference(text);
  return unite(parts_->shared ? parts_->shared->look_up(reference) : std::vector<Image>(),
               parts_->local.look_up(reference));
}

bool Store::has(const std::string& text, bool can_do_without) const {
  const Reference reference = parse_reference(text);
  return parts_->local.take(reference) || (parts_->shared && parts_->shared->find(reference, can_do_without));
}

std::optional<Image> Store::find_published(const std::string& name) {
  if (parts_->shared) return parts_->shared->find_whole(name);
  const std::vector<Image> found = parts_->local.named(name);
  return found.empty() ? std::nullopt : std::optional(found[0]);
}

std::vector<Image> Store::list() const {
  return parts_->shared ? unite(parts_->shared->list(), parts_->local.list()) : parts_->local.list();
}

Image Store::remove(const std::string& text) {
  const Reference reference = parse_reference(text);
  std::vector<Image> shared = parts_->shared ? parts_->shared->look_up(reference) : std::vector<Image>();
  std::vector<Image> local = parts_->local.look_up(reference);
  // Or removing a pinned name twice would take a tag of the same origin.
  const auto is_only_kin = [&](const Image& image) {
    return !reference.repository.empty() && !reference.digest.empty() && image.digest != reference.digest &&
           image.name != reference.pinned_name();
  };
  std::erase_if(shared, is_only_kin);
  std::erase_if(local, is_only_kin);
  const std::vector<Image> images = unite(shared, local);
  if (images.size() > 1) {
    throw Error(Code::invalid_argument, quote(text) + " has several names, such as " + images[0].name +
                                            " and " + images[1].name + "; remove each by name");
  }
  if (images.empty()) throw not_found(text);
  parts_->change_name(images[0].name, nullptr, {}, [&] {
    if (!shared.empty()) parts_->shared->erase(shared[0].name);
    const bool was_local =
        !local.empty() && parts_->local.erase(local[0].name, reference.digest.empty() ? "" : local[0].digest);
    if (shared.empty() && !was_local) throw not_found(text);
  });
  return images[0];
}

store::Collected Store::collect(bool is_dry_run, const std::stop_token& stop) {
  const store::Collected local = parts_->local.collect(is_dry_run);
  store::Collected all = parts_->shared ? parts_->shared->collect(is_dry_run, stop) : store::Collected();
  all.objects += local.objects;
  all.bytes += local.bytes;
  return all;
}

void Store::release_idle_holds() {
  if (parts_->shared) parts_->shared->release_unused({});
}

std::shared_ptr<const Stack> Store::stack(const std::vector<std::string>& references) {
  if (references.empty()) throw Error(Code::invalid_argument, "a stack needs an image");
  if (references.size() > kMostImagesInStack)
    throw Error(Code::limit_exceeded, "a stack has at most 256 images");
  std::vector<HeldImage> images;
  for (const std::string& text : references) {
    const Reference reference = parse_reference(text);
    std::optional<HeldImage> held = parts_->local.take(reference);
    if (parts_->must_ask_store(reference, held.has_value())) {
      if (auto shared = parts_->shared->take(reference, held.has_value())) held = std::move(shared);
    }
    if (!held) throw not_found(text);
    images.push_back(std::move(*held));
  }
  return parts_->stacks->stack(std::move(images));
}

Nearness Store::nearness(const std::vector<std::string>& references) {
  Nearness farthest = Nearness::at_hand;
  for (const std::string& text : references) {
    const Reference reference = parse_reference(text);
    const bool has_local = parts_->local.take(reference).has_value();
    if (parts_->must_ask_store(reference, has_local)) {
      farthest = std::max(farthest, parts_->shared->nearness(reference, has_local));
    } else if (!has_local) {
      return Nearness::far;
    }
  }
  return farthest;
}

std::vector<std::shared_ptr<const void>> Store::keep_holds(const std::vector<std::string>& digests) {
  std::vector<std::shared_ptr<const void>> kept;
  if (!parts_->shared) return kept;
  for (const std::string& digest : digests) kept.push_back(parts_->shared->keep(digest));
  return kept;
}

}  // namespace dsec::image
