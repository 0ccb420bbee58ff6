#include "image/build.h"

#include "image/erofs_writer.h"
#include "image/layer_builder.h"

namespace dsec::image {

PinnedImage build_image(FilePool& pool, const std::string& at, const Source& source,
                        FilePool::Durability durability) {
  FileTree tree;
  FilePool::Draft draft(pool);
  LayerBuilder builder(at, tree, draft.fd());
  source(builder);
  builder.finish();

  PinnedImage built;
  LayerInfo& layer = built.image.layers.emplace_back();
  for (const Blob& blob : tree.blobs) {
    built.pins.push_back(pool.publish(draft, blob.sha256, durability));
    layer.data_bytes += blob.blocks * erofs::kBlock;
  }
  const Metadata metadata = write_erofs(tree);
  layer.digest = std::string(kDigestPrefix) + *built.pins.emplace_back(pool.put(metadata.bytes, durability));
  layer.metadata_bytes = metadata.bytes.size();
  layer.inodes = metadata.inodes;
  built.image.digest = std::string(kDigestPrefix) + sha256_hex("dsec image 1\n" + layer.digest + "\n");
  return built;
}

}  // namespace dsec::image
