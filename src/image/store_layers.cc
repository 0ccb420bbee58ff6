// The part of Store that makes images from other images.

#include <fcntl.h>

#include <filesystem>

#include "digest/sha256.h"
#include "image/erofs_reader.h"
#include "image/store_parts.h"
#include "image/view.h"

namespace dsec::image {
namespace {

// Of one that was fitted onto the images under it.
LayerInfo describe(const Volume& volume, const Image& image) {
  const std::filesystem::path path = volume.metadata_path;
  LayerInfo info{.digest = std::string(kDigestPrefix) + path.filename().string(),
                 .metadata_bytes = std::filesystem::file_size(path)};
  for (const LayerInfo& layer : std::span(image.layers).subspan(image.base_layers)) {
    info.data_bytes += layer.data_bytes;
    info.inodes += layer.inodes;
  }
  return info;
}

}  // namespace

Layer Store::Parts::adopt(LayerInfo info, const std::string& metadata_path,
                          const std::shared_ptr<const Contents>& contents) {
  auto layer = std::make_shared<StoredLayer>(StoredLayer{.info = std::move(info), .origin = contents});
  std::map<std::string, BlobPlace> files{{layer->info.file(), metadata_path}};
  for (const Blob& blob : read_erofs(open_at(AT_FDCWD, metadata_path, O_RDONLY)).blobs)
    files.emplace(blob.sha256, contents->places.at(blob.sha256));

  std::vector<Fd> opened;
  std::map<std::string, int> unshared;
  for (const auto& [sha256, place] : files) {
    if (const auto pack = contents->packs.find(sha256); pack != contents->packs.end()) {
      layer->packs.insert(*pack);
    } else if (shared) {
      unshared[sha256] = opened.emplace_back(open_at(AT_FDCWD, std::get<std::string>(place), O_RDONLY)).get();
    } else {
      layer->pins.push_back(local.pool()->pin(sha256));
      if (!contents->places.contains(sha256)) local.pool()->sync(sha256);  // It was only derived.
    }
  }
  if (!unshared.empty()) shared->upload(unshared, *layer, *local.pool());
  return layer;
}

std::vector<Layer> Store::layers_of(const Stack& stack, size_t images) {
  std::vector<Layer> layers;
  for (const LayerInfo& info : stack.images[0].layers) {
    const auto& path = std::get<std::string>(stack.contents[0]->places.at(info.file()));
    layers.push_back(parts_->adopt(info, path, stack.contents[0]));
  }
  for (const Volume& volume : stack.volumes) {
    if (volume.image == 0 || volume.image >= images) continue;
    layers.push_back(parts_->adopt(describe(volume, stack.images[volume.image]), volume.metadata_path,
                                   stack.contents[volume.image]));
  }
  return layers;
}

Layer Store::keep(Staged& staged) { return parts_->keep(dynamic_cast<StagedLayer&>(staged)); }

Layer Store::recall(const std::string& key) { return parts_->recall(key); }

void Store::remember(const std::string& key, const Layer& layer) {
  StoredLayer keyed{.info = layer->info, .pins = layer->pins, .packs = layer->packs};
  keyed.info.source = key;
  parts_->shared ? parts_->shared->put_conversion(keyed) : parts_->local.put_conversion(keyed);
}

const LayerInfo& info_of(const Layer& layer) { return layer->info; }

std::shared_ptr<const Stack> Store::stack_of(const std::vector<Layer>& layers) {
  Described described{{.name = "unnamed"}};
  std::vector<FilePool::Pin> pins;
  for (const Layer& layer : layers) {
    described.image.layers.push_back(layer->info);
    pins.insert(pins.end(), layer->pins.begin(), layer->pins.end());
    described.packs.insert(layer->packs.begin(), layer->packs.end());
  }
  const std::string digest = described.image.digest = digest_of(described.image);
  auto contents = parts_->shared && !layers.empty() ? parts_->shared->hold(described)
                                                    : parts_->local.contents_of(digest, std::move(pins));
  return parts_->stacks->stack({{described.image, std::move(contents)}});
}

std::shared_ptr<const Stack> Store::stack_over(const Stack& lower, const std::string& internal) {
  std::vector<HeldImage> images;
  images.reserve(lower.images.size() + 1);
  for (size_t index = 0; index < lower.images.size(); ++index)
    images.push_back({lower.images[index], lower.contents[index]});
  images.push_back(parts_->local.take(parse_reference(internal)).value());
  return parts_->stacks->stack(std::move(images));
}

View Store::view(std::vector<Volume> volumes) const {
  return View(std::move(volumes), parts_->objects.get());
}

Snapshots& Store::snapshots() { return parts_->snapshots; }

Fd Store::make_scratch_file() const { return open_at(parts_->lock.get(), ".", O_TMPFILE | O_RDWR, 0600); }

}  // namespace dsec::image
