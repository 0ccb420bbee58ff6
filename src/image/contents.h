#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "image/file_pool.h"
#include "image/image.h"
#include "store/catalog.h"

namespace dsec::image {

// Metadata and blobs in the shared store, by their SHA-256.
using Packs = std::map<std::string, store::Pack>;

// Where an image's metadata and blobs are. They stay there while this lives.
struct Contents {
  std::string key;                          // Equal keys mean equal places.
  std::map<std::string, BlobPlace> places;  // By SHA-256. Metadata is always on the node.
  std::vector<FilePool::Pin> pins;
  Packs packs;  // Of a shared image, with those of its metadata.
};

struct HeldImage {
  Image image;
  std::shared_ptr<const Contents> contents;
};

// Either pinned on the node, or claimed in the shared store.
struct StoredLayer {
  LayerInfo info;
  std::vector<FilePool::Pin> pins;
  Packs packs;
  std::unique_ptr<store::Catalog::Claim> claim;
  std::shared_ptr<const Contents> origin;  // Of the image that it was taken from, which keeps its packs.
};

}  // namespace dsec::image
