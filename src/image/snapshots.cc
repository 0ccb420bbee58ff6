#include "image/snapshots.h"

#include <fcntl.h>

#include "digest/sha256.h"
#include "image/erofs_reader.h"
#include "image/erofs_writer.h"
#include "image/layer_builder.h"
#include "image/merge.h"
#include "image/view.h"

namespace dsec::image {
namespace {

// Each blob is a device of the mount, and keeps what later changes have replaced.
constexpr size_t kMostBlobs = 16;

FileTree read_metadata(const std::string& path) { return read_erofs(open_at(AT_FDCWD, path, O_RDONLY)); }

}  // namespace

Snapshots::Snapshots(const std::string& directory)
    : pool_(std::make_shared<FilePool>(
          directory,
          [is_collecting = is_collecting_](const std::string& /*file*/) { return !*is_collecting; })) {}

void Snapshots::begin_collecting() {
  pool_->keep_only(pool_->pinned());
  *is_collecting_ = true;
}

std::shared_ptr<const Snapshot> Snapshots::open(const std::string& id) {
  Snapshot snapshot{id, {.key = "snapshot-" + id, .metadata_path = pool_->path_of(id)}, {pool_->pin(id)}};
  for (const Blob& blob : read_metadata(snapshot.volume.metadata_path).blobs) {
    snapshot.pins.push_back(pool_->pin(blob.sha256));
    snapshot.volume.blobs.emplace_back(pool_->path_of(blob.sha256));
  }
  return std::make_shared<const Snapshot>(std::move(snapshot));
}

FilePool::Pin Snapshots::take_in(const std::string& name, const std::function<void(int file)>& fill) {
  FilePool::Pin pin = pool_->pin(name);
  if (pool_->size_of(name)) return pin;
  FilePool::Draft draft(*pool_);
  fill(draft.fd());
  return pool_->publish(draft, name, FilePool::Durability::derived);
}

std::shared_ptr<const Snapshot> Snapshots::take(const Source& source, const Snapshot* below) {
  std::vector<FileTree> trees;
  if (below != nullptr) trees.push_back(read_metadata(below->volume.metadata_path));
  FileTree& tree = trees.emplace_back();
  FilePool::Draft draft(*pool_);
  LayerBuilder builder("/", tree, draft.fd(), {}, BlobUse::passing);
  source(builder);
  builder.finish();

  std::vector<FilePool::Pin> pins;
  pins.reserve(tree.blobs.size() + 1);
  for (const Blob& blob : tree.blobs)
    pins.push_back(pool_->publish(draft, blob.sha256, FilePool::Durability::derived));
  FileTree whole = below != nullptr ? merge(trees) : std::move(tree);
  const std::string metadata = write_erofs(whole).bytes;
  pins.push_back(pool_->put(sha256_hex(metadata), metadata, FilePool::Durability::derived));
  auto snapshot = open(*pins.back());
  if (whole.blobs.size() <= kMostBlobs) return snapshot;
  return take([&](tree::Sink& sink) { View({snapshot->volume}).send_layer(0, sink); });
}

}  // namespace dsec::image
