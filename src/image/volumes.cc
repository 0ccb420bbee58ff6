#include "image/volumes.h"

#include <fcntl.h>

#include "base/error.h"
#include "base/text.h"
#include "digest/sha256.h"
#include "image/erofs_reader.h"
#include "image/erofs_writer.h"
#include "image/fit.h"

namespace dsec::image {
namespace {

std::string checked_path(const FilePool& pool, const std::string& sha256, uint64_t size) {
  if (!pool.holds(sha256, size)) {
    throw Error(Code::unreadable_data,
                pool.path_of(sha256) + " is missing or cut short; import the image again");
  }
  return pool.path_of(sha256);
}

class Stacker {
 public:
  Stacker(FilePool& pool, std::vector<FilePool::Pin>& pins) : pool_(pool), pins_(pins) {}

  void add(const LayerInfo& layer) {
    Volume volume{.key = layer.digest.substr(kDigestPrefix.size())};
    FileTree tree =
        read_erofs(open_at(AT_FDCWD, checked_path(pool_, volume.key, layer.metadata_bytes), O_RDONLY));
    for (const Blob& blob : tree.blobs) {
      volume.blobs.emplace_back(checked_path(pool_, blob.sha256, blob.blocks * erofs::kBlock));
    }
    // Overlayfs ignores the mark on a layer's root.
    if (tree.root().opaque) {
      trees_.clear();
      volumes_.clear();
    }
    if (fit(tree, trees_)) {
      volume.key = *pins_.emplace_back(pool_.put(write_erofs(tree).bytes, FilePool::Durability::derived));
    }
    volume.metadata_path = pool_.path_of(volume.key);
    // Overlayfs refuses a layer twice. The higher copy hides all of the lower one anyway.
    std::erase_if(volumes_, [&](const Volume& lower) { return lower.key == volume.key; });
    volumes_.push_back(std::move(volume));
    trees_.push_back(std::move(tree));
  }

  std::vector<Volume> take() { return std::move(volumes_); }

 private:
  FilePool& pool_;
  std::vector<FilePool::Pin>& pins_;
  std::vector<FileTree> trees_;
  std::vector<Volume> volumes_;
};

}  // namespace

std::vector<Volume> volumes_for(const std::vector<Image>& images, FilePool& pool,
                                std::vector<FilePool::Pin>& pins) {
  Stacker stacker(pool, pins);
  for (const Image& image : images) {
    try {
      for (const LayerInfo& layer : image.layers) stacker.add(layer);
    } catch (const Error& error) {
      throw error.within("image " + quote(image.name.empty() ? image.digest : image.name));
    }
  }
  return stacker.take();
}

}  // namespace dsec::image
