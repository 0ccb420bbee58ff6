#include "image/staged_layer.h"

#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "digest/sha256.h"
#include "image/erofs_writer.h"
#include "image/layer_builder.h"
#include "image/upload.h"

namespace dsec::image {
namespace {

using erofs::kChunk;

}  // namespace

StagedLayer::StagedLayer(FilePool& pool, const std::string& at, const Source& source, BlobUse use)
    : pool_(pool), blob_(pool) {
  LayerBuilder builder(at, tree_, blob_.fd(), {}, use);
  source(builder);
  builder.finish();
}

std::optional<Staged::File> StagedLayer::open(const std::string& path) {
  const std::lock_guard lock(mutex_);
  const auto resolved = resolve_links(path, [this](const Path& so_far) { return tree_.find(so_far); });
  const Node* const file = resolved ? tree_.find(*resolved) : nullptr;
  if (file == nullptr || !S_ISREG(file->mode)) return std::nullopt;
  auto read = [this, file, at = uint64_t{0}](std::span<char> buffer) mutable -> size_t {
    size_t size = std::min({buffer.size(), file->size - at, kChunk - at % kChunk});
    if (size == 0) return 0;
    const erofs::Chunk chunk = tree_.chunks[file->first_chunk + at / kChunk];
    if (chunk.block == erofs::Chunk::kHole) {
      std::ranges::fill(buffer.first(size), '\0');
    } else {
      const auto offset = static_cast<off_t>(chunk.block * erofs::kBlock + at % kChunk);
      size = check(::pread(blob_.fd(), buffer.data(), size, offset), "read what was imported");
    }
    at += size;
    return size;
  };
  return File{file->size, read};
}

std::string StagedLayer::write_metadata(LayerInfo& info) {
  Metadata metadata = write_erofs(tree_);
  info.digest = std::string(kDigestPrefix) + sha256_hex(metadata.bytes);
  info.metadata_bytes = metadata.bytes.size();
  info.inodes = metadata.inodes;
  for (const Blob& blob : tree_.blobs) info.data_bytes += blob.blocks * erofs::kBlock;
  return std::move(metadata.bytes);
}

StoredLayer StagedLayer::keep_in(FilePool& pool, FilePool::Durability durability) {
  StoredLayer layer;
  const std::string metadata = write_metadata(layer.info);
  for (const Blob& blob : tree_.blobs) layer.pins.push_back(pool.publish(blob_, blob.sha256, durability));
  layer.pins.push_back(pool.put(layer.info.file(), metadata, durability));
  return layer;
}

StoredLayer StagedLayer::upload_to(store::Objects& objects, store::Catalog& catalog) {
  StoredLayer layer;
  FilePool::Draft metadata(pool_);
  metadata.write(write_metadata(layer.info));
  std::map<std::string, int> files{{layer.info.file(), metadata.fd()}};
  for (const Blob& blob : tree_.blobs) files.emplace(blob.sha256, blob_.fd());
  upload(files, layer, pool_, objects, catalog);
  return layer;
}

}  // namespace dsec::image
