#include "image/merge.h"

#include <algorithm>
#include <unordered_map>

namespace dsec::image {
namespace {

class Merger {
 public:
  Merger(FileTree& layer, FileTree& merged) : layer_(layer), merged_(merged) {
    for (const Blob& blob : layer.blobs) {
      const auto place = std::ranges::find(merged.blobs, blob.sha256, &Blob::sha256);
      devices_.push_back(place - merged.blobs.begin() + 1);
      if (place == merged.blobs.end()) merged.blobs.push_back(blob);
    }
  }

  void lay(Node& directory, Node& onto) {
    copy_attributes(directory, onto);
    onto.implied &= directory.implied;
    onto.opaque |= directory.opaque;
    Children& residents = merged_.children(onto);
    if (directory.opaque) residents.clear();
    for (const auto& [name, child] : layer_.children(directory)) {
      Node*& resident = residents[name];
      if (!child->is_directory()) {
        resident = &copy_of(*child);
        continue;
      }
      if (resident == nullptr || !resident->is_directory()) {
        const bool was_hiding = resident != nullptr;  // What it hid must stay hidden.
        resident = &merged_.add(S_IFDIR);
        resident->opaque = was_hiding;
        resident->implied = !was_hiding;
      }
      lay(*child, *resident);
    }
  }

 private:
  void copy_attributes(const Node& from, Node& to) {
    to.mode = from.mode;
    to.uid = from.uid;
    to.gid = from.gid;
    to.mtime_seconds = from.mtime_seconds;
    to.mtime_nanoseconds = from.mtime_nanoseconds;
    to.xattrs = from.xattrs == nullptr ? nullptr : merged_.keep(*from.xattrs);
  }

  Node& copy_of(const Node& node) {
    Node*& copy = copies_[&node];
    if (copy != nullptr) return *copy;
    copy = &merged_.add(0);
    copy_attributes(node, *copy);
    copy->device = node.device;
    if (node.is_symlink()) copy->target = merged_.keep(*node.target);
    copy->size = node.size;
    copy->first_chunk = merged_.chunks.size();
    for (uint64_t index = 0; index < erofs::count_of(erofs::kChunk, node.size); ++index) {
      erofs::Chunk chunk = layer_.chunks[node.first_chunk + index];
      if (chunk.device != 0) chunk.device = devices_.at(chunk.device - 1);
      merged_.chunks.push_back(chunk);
    }
    return *copy;
  }

  FileTree& layer_;
  FileTree& merged_;
  std::vector<uint16_t> devices_;                  // What the layer's are called in the merged one.
  std::unordered_map<const Node*, Node*> copies_;  // For hard links.
};

}  // namespace

FileTree merge(std::span<FileTree> layers) {
  FileTree merged;
  for (FileTree& layer : layers) Merger(layer, merged).lay(layer.root(), merged.root());
  return merged;
}

}  // namespace dsec::image
