#include "image/volumes.h"

#include <fcntl.h>

#include <filesystem>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "digest/sha256.h"
#include "image/erofs_reader.h"
#include "image/erofs_writer.h"
#include "image/fit.h"
#include "image/merge.h"

namespace dsec::image {
namespace {

// Before Linux 6.8 an overlay's layers must be named in 255 bytes, and each one slows every look-up.
constexpr size_t kMostBaseVolumes = 24;

// A large layer is mounted alone, so that all images with it share its page cache.
bool is_large(const LayerInfo& layer) { return layer.data_bytes >= 8 * kMiB || layer.inodes >= 10'000; }

// A volume's end depends only on the layers below and the next, so images that begin alike share mounts.
size_t end_of_volume(const std::vector<LayerInfo>& layers, size_t first) {
  size_t end = first + 1;
  while (!is_large(layers[first]) && end < layers.size() && !is_large(layers[end])) ++end;
  return end;
}

BlobPlace checked_place(const Contents& contents, const std::string& sha256, uint64_t size) {
  const auto found = contents.places.find(sha256);
  if (found == contents.places.end())
    throw Error(Code::unreadable_data, "its record lacks the file " + sha256);
  std::error_code missing;
  const auto* const path = std::get_if<std::string>(&found->second);
  if (path != nullptr && std::filesystem::file_size(*path, missing) != size) {
    throw Error(Code::unreadable_data, *path + " is missing or cut short; import the image again");
  }
  return found->second;
}

class Stacker {
 public:
  Stacker(FilePool& pool, std::vector<FilePool::Pin>& pins) : pool_(pool), pins_(pins) {}

  void add(const Image& image, const Contents& contents) {
    const std::vector<LayerInfo>& layers = image.layers;
    const size_t bottom = trees_.size();
    for (size_t first = bottom > 0 ? image.base_layers : 0, end = 0; first < layers.size(); first = end) {
      // A higher image is fitted as a whole.
      const bool takes_the_rest = bottom > 0 || volumes_.size() + 1 >= kMostBaseVolumes;
      end = takes_the_rest ? layers.size() : end_of_volume(layers, first);
      add_volume(std::span(layers).subspan(first, end - first), contents, bottom);
    }
    ++images_;
  }

  std::vector<Volume> take() { return std::move(volumes_); }

 private:
  // The image's own trees begin at `bottom`.
  void add_volume(std::span<const LayerInfo> layers, const Contents& contents, size_t bottom) {
    Volume volume{.image = images_};
    bool is_derived = layers.size() > 1;
    for (const LayerInfo& layer : layers) {
      volume.key = layer.file();
      volume.metadata_path = std::get<std::string>(checked_place(contents, volume.key, layer.metadata_bytes));
      FileTree tree = read_erofs(open_at(AT_FDCWD, volume.metadata_path, O_RDONLY));
      is_derived |= fit(tree, visible(bottom), Lower::own_image);
      trees_.push_back(std::move(tree));
    }
    FileTree tree =
        layers.size() > 1 ? merge(std::span(trees_).last(layers.size())) : std::move(trees_.back());
    for (size_t count = 0; count < layers.size(); ++count) trees_.pop_back();
    if (bottom > 0) is_derived |= fit(tree, visible(0), Lower::other_images);
    if (is_derived) {
      const std::string metadata = write_erofs(tree).bytes;
      volume.key = sha256_hex(metadata);
      pins_.push_back(pool_.put(volume.key, metadata, FilePool::Durability::derived));
      volume.metadata_path = pool_.path_of(volume.key);
    }
    place_blobs(tree, contents, volume);

    // Overlayfs ignores the mark on a layer's root.
    if (tree.root().opaque) volumes_.clear();
    // It also refuses a layer twice. The higher copy hides all of the lower one anyway.
    std::erase_if(volumes_, [&](const Volume& lower) { return lower.key == volume.key; });
    volumes_.push_back(std::move(volume));
    trees_.push_back(std::move(tree));
  }

  std::span<FileTree> visible(size_t bottom) {
    size_t first = bottom;
    for (size_t index = bottom; index < trees_.size(); ++index) {
      if (trees_[index].root().opaque) first = index;
    }
    return std::span(trees_).subspan(first);
  }

  // Two packs can hold the same blob, and only this image's are sure to stay.
  static void place_blobs(const FileTree& tree, const Contents& contents, Volume& volume) {
    std::string packs;
    for (const Blob& blob : tree.blobs) {
      volume.blobs.push_back(checked_place(contents, blob.sha256, blob.blocks * erofs::kBlock));
      if (const auto* const pack = std::get_if<store::Pack>(&volume.blobs.back())) packs += pack->id;
    }
    if (!packs.empty()) volume.key = sha256_hex(volume.key + packs);
  }

  FilePool& pool_;
  std::vector<FilePool::Pin>& pins_;
  std::vector<FileTree> trees_;
  std::vector<Volume> volumes_;
  size_t images_ = 0;
};

}  // namespace

std::vector<Volume> volumes_for(const Stack& stack, FilePool& pool, std::vector<FilePool::Pin>& pins) {
  Stacker stacker(pool, pins);
  for (size_t index = 0; index < stack.images.size(); ++index) {
    const Image& image = stack.images[index];
    try {
      stacker.add(image, *stack.contents[index]);
    } catch (const Error& error) {
      throw error.within("image " + quote(image.name.empty() ? image.digest : image.name));
    }
  }
  return stacker.take();
}

}  // namespace dsec::image
