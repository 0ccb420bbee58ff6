#include "image/local_images.h"

#include <algorithm>
#include <filesystem>

#include "base/on_failure.h"

namespace dsec::image {
namespace {

std::vector<std::string> names_of(const std::vector<FilePool::Pin>& pins) {
  std::vector<std::string> files;
  files.reserve(pins.size());
  for (const FilePool::Pin& pin : pins) files.push_back(*pin);
  return files;
}

}  // namespace

LocalImages::LocalImages(const std::string& directory)
    : index_(std::make_shared<Index>(directory, !std::filesystem::is_empty(directory + "/files"))),
      pool_(std::make_shared<FilePool>(
          directory + "/files", [index = index_](const std::string& file) { return index->needs(file); })) {
  pool_->keep_only(index_->all_files());
}

std::vector<Image> LocalImages::look_up(const Reference& reference) {
  return reference.look_up([this](const std::string& name) { return index_->named(name); },
                           [this](const std::string& digest) { return index_->with_digest(digest); });
}

std::optional<HeldImage> LocalImages::take(const Reference& reference) {
  const std::string text = reference.text();
  std::optional<HeldImage> evicted;  // Goes after the unlock.
  const std::lock_guard lock(mutex_);
  if (const HeldImage* const known = taken_.find(text)) return *known;
  if (const auto unnamed = unnamed_.find(text); unnamed != unnamed_.end()) return unnamed->second;
  const std::vector<Image> images = look_up(reference);
  if (images.empty()) return std::nullopt;
  HeldImage held{images[0], pin_contents(images[0].digest)};
  evicted = taken_.insert(text, held);
  return held;
}

std::shared_ptr<const Contents> LocalImages::contents_of(const std::string& digest,
                                                         std::vector<FilePool::Pin> pins) const {
  Contents contents{.key = digest, .pins = std::move(pins)};
  for (const FilePool::Pin& pin : contents.pins) contents.places.emplace(*pin, pool_->path_of(*pin));
  return std::make_shared<const Contents>(std::move(contents));
}

// With mutex_ held.
std::shared_ptr<const Contents> LocalImages::pin_contents(const std::string& digest) {
  if (leaving_ && leaving_->image.digest == digest) return leaving_->contents;
  std::vector<FilePool::Pin> pins;
  for (const std::string& file : index_->files_of(digest)) pins.push_back(pool_->pin(file));
  return contents_of(digest, std::move(pins));
}

void LocalImages::put(const Image& image, const std::vector<FilePool::Pin>& pins) {
  change_name(image.name, [&] { index_->put(image, names_of(pins)); });
}

void LocalImages::put_unnamed(const Image& image, std::vector<FilePool::Pin> pins) {
  const HeldImage held{image, contents_of(image.digest, std::move(pins))};
  const std::lock_guard lock(mutex_);
  unnamed_.try_emplace(image.digest, held);
}

bool LocalImages::erase(const std::string& name, const std::string& digest) {
  bool is_erased = false;
  change_name(name, [&] {
    is_erased = std::ranges::any_of(
        index_->named(name), [&](const Image& image) { return digest.empty() || image.digest == digest; });
    if (is_erased) index_->erase(name);
  });
  return is_erased;
}

// Images go on being taken while `change` waits for the disk. Until the cache has forgotten the name's
// old image it may still be asked for, so its files stay pinned in leaving_.
void LocalImages::change_name(const std::string& name, const std::function<void()>& change) {
  std::optional<HeldImage> old;
  std::vector<HeldImage> evicted;  // These and the old files go after the unlocks.
  const std::lock_guard one_change(change_mutex_);
  for (const Image& image : index_->named(name)) {
    const std::lock_guard lock(mutex_);
    leaving_ = old = HeldImage{image, pin_contents(image.digest)};
  }
  const auto forget = [&] {
    const std::lock_guard lock(mutex_);
    leaving_.reset();
    if (!old) return;
    evicted = taken_.drop_if([&](const std::string& /*text*/, const HeldImage& held) {
      return held.image.digest == old->image.digest;
    });
  };
  const OnFailure also(forget);
  change();
  forget();
}

std::optional<StoredLayer> LocalImages::conversion(const std::string& source) {
  const std::optional<Index::Conversion> known = index_->conversion(source);
  if (!known) return std::nullopt;
  StoredLayer layer{.info = known->layer};
  const auto pin = [&](const std::string& file, uint64_t size) {
    layer.pins.push_back(pool_->pin(file));
    return pool_->holds(file, size);
  };
  if (!pin(layer.info.file(), layer.info.metadata_bytes)) return std::nullopt;
  if (!known->blob.empty() && !pin(known->blob, layer.info.data_bytes)) return std::nullopt;
  return layer;
}

void LocalImages::put_conversion(const StoredLayer& layer) {
  Index::Conversion conversion{layer.info};
  for (const FilePool::Pin& pin : layer.pins) {
    if (*pin != layer.info.file()) conversion.blob = *pin;
  }
  index_->put_conversion(conversion);
}

store::Collected LocalImages::collect(bool is_dry_run) {
  store::Collected collected;
  std::vector<FilePool::Pin> pins;  // A file goes with its last pin.
  for (const std::string& file : index_->spare_files()) {
    if (pool_->is_pinned(file)) continue;  // A pull is at work.
    pins.push_back(pool_->pin(file));
    ++collected.objects;
    collected.bytes += pool_->size_of(file).value_or(0);
  }
  if (!is_dry_run) index_->drop_spare(names_of(pins));
  return collected;
}

}  // namespace dsec::image
