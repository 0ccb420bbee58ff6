#include "image/erofs_writer.h"

#include <algorithm>

#include "digest/sha256.h"

namespace dsec::image {
namespace {

using erofs::kBlock;
using erofs::Layout;
using erofs::round_up;

constexpr uint64_t kDeviceTableAt = erofs::kSuperBlockAt + sizeof(erofs::SuperBlock);

template <typename Struct>
std::string_view bytes_of(const Struct& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

uint8_t dirent_type_of(const Node& node) {
  constexpr mode_t kTypes[] = {0, S_IFREG, S_IFDIR, S_IFCHR, S_IFBLK, S_IFIFO, S_IFSOCK, S_IFLNK};
  return std::ranges::find(kTypes, node.mode & S_IFMT) - std::begin(kTypes);
}

void append_xattr(std::string& area, std::string_view name, std::string_view value) {
  const uint8_t prefix = erofs::xattr_prefix_of(name);
  name.remove_prefix(erofs::kXattrPrefixes[prefix].size());
  const erofs::Xattr header{static_cast<uint8_t>(name.size()), prefix, static_cast<uint16_t>(value.size())};
  if (area.empty()) area.resize(erofs::kXattrHeader);
  area.append(bytes_of(header)).append(name).append(value);
  area.resize(round_up(area.size(), erofs::kXattrWord));
}

// The file is a superblock, the device table, the inodes in breadth-first order, so that siblings
// share blocks, and then the directories and links that don't fit beside their inodes.
class Writer {
 public:
  explicit Writer(FileTree& tree) : tree_(tree) {}

  Metadata run() {
    list_nodes();
    image_.resize(place_nodes() * kBlock);
    for (size_t serial = 0; serial < order_.size(); ++serial) write_node(*order_[serial], serial);
    write_header();
    return {std::move(image_), order_.size()};
  }

 private:
  struct Place {
    const Node* parent = nullptr;
    uint32_t links = 0;
    uint32_t nid = 0;
    uint32_t block = 0;  // Counted from the end of the inodes.
    Layout layout = Layout::blocks;
  };

  void list_nodes() {
    order_ = {&tree_.root()};
    places_ = {{.parent = &tree_.root(), .links = 1}};
    for (size_t next = 0; next < order_.size(); ++next) {
      Node& directory = *order_[next];
      if (!directory.is_directory()) continue;
      const Children& children = tree_.children(directory);
      places_.resize(tree_.node_count());
      ++places_[directory.number].links;
      for (const auto& [name, child] : children) {
        Place& place = places_[child->number];
        place.parent = &directory;
        if (place.links++ == 0) order_.push_back(child);
        if (child->is_directory()) ++places_[directory.number].links;
      }
    }
  }

  // Returns the number of blocks in all.
  uint64_t place_nodes() {
    uint64_t at = kDeviceTableAt + tree_.blobs.size() * sizeof(erofs::Device);
    uint64_t blocks = 0;
    for (Node* const node : order_) {
      Place& place = places_[node->number];
      uint64_t size = sizeof(erofs::Inode) + xattrs_of(*node).size();
      const uint64_t contents = contents_of(*node).size();
      if (node->size > 0) {
        place.layout = Layout::chunks;
        size = round_up(size, sizeof(erofs::Chunk)) + chunks_of(*node).size();
      } else if (contents > 0 && size + contents <= kBlock) {
        place.layout = Layout::inlined;
        size += contents;
      } else {
        place.block = blocks;
        blocks += erofs::count_of(kBlock, contents);
      }
      // The kernel refuses inlined contents that cross into the next block.
      if (at % kBlock + size > kBlock) at = round_up(at, kBlock);
      place.nid = at / erofs::kSlot;
      at = round_up(at + size, erofs::kSlot);
    }
    inode_blocks_ = erofs::count_of(kBlock, at);
    return inode_blocks_ + blocks;
  }

  void write_node(Node& node, size_t serial) {
    const Place& place = places_[node.number];
    const std::string xattrs = xattrs_of(node);
    const std::string contents = contents_of(node);
    erofs::Inode inode{
        .format = static_cast<uint16_t>(erofs::Inode::kExtended | static_cast<int>(place.layout) << 1),
        .mode = node.mode,
        .size = node.size + contents.size(),
        .where = node.device,
        .serial = static_cast<uint32_t>(serial + 1) | (node.implied ? erofs::Inode::kImplied : 0),
        .uid = node.uid,
        .gid = node.gid,
        .mtime_seconds = node.mtime_seconds,
        .mtime_nanoseconds = node.mtime_nanoseconds,
        .links = place.links};
    if (!xattrs.empty()) inode.xattr_words = 1 + (xattrs.size() - erofs::kXattrHeader) / erofs::kXattrWord;

    const uint64_t at = place.nid * erofs::kSlot;
    const uint64_t end = put(at + sizeof inode, xattrs);
    if (place.layout == Layout::chunks) {
      inode.where = erofs::Inode::kChunkFormat;
      put(round_up(end, sizeof(erofs::Chunk)), chunks_of(node));
    } else if (place.layout == Layout::inlined) {
      put(end, contents);
    } else if (!contents.empty()) {
      inode.where = inode_blocks_ + place.block;
      put(inode.where * kBlock, contents);
    }
    put(at, bytes_of(inode));
  }

  void write_header() {
    erofs::SuperBlock super{.root_nid = static_cast<uint16_t>(places_[0].nid),
                            .inodes = order_.size(),
                            .blocks = static_cast<uint32_t>(image_.size() / kBlock),
                            .devices = static_cast<uint16_t>(tree_.blobs.size())};
    if (super.devices > 0) {
      super.required_features |= erofs::SuperBlock::kDeviceTable;
      super.device_table_slot = kDeviceTableAt / sizeof(erofs::Device);
    }
    uint64_t at = kDeviceTableAt;
    uint32_t next_block = super.blocks;
    for (const Blob& blob : tree_.blobs) {
      erofs::Device device{.blocks = blob.blocks, .mapped_blkaddr = next_block};
      blob.sha256.copy(device.tag, sizeof device.tag);
      at = put(at, bytes_of(device));
      next_block += blob.blocks;
    }
    // Overlayfs tells its layers apart by UUID, to keep a file's inode number when it is copied up.
    Sha256().add(image_).finish().copy(super.uuid, sizeof super.uuid);
    put(erofs::kSuperBlockAt, bytes_of(super));
  }

  uint64_t put(uint64_t at, std::string_view bytes) {
    std::ranges::copy(bytes, image_.begin() + static_cast<ptrdiff_t>(at));
    return at + bytes.size();
  }

  std::string xattrs_of(Node& node) {
    std::string area;
    if (node.xattrs != nullptr) {
      for (const auto& [name, value] : *node.xattrs) append_xattr(area, name, value);
    }
    if (!node.is_directory()) return area;
    if (node.opaque) append_xattr(area, erofs::kOpaqueXattr, "y");
    // Without this, overlayfs lists the whiteouts of a directory that no other layer has.
    if (std::ranges::any_of(tree_.children(node),
                            [](const auto& child) { return child.second->is_whiteout(); })) {
      append_xattr(area, erofs::kOriginXattr, "");
    }
    return area;
  }

  std::string_view chunks_of(const Node& file) const {
    return {reinterpret_cast<const char*>(&tree_.chunks[file.first_chunk]),
            erofs::count_of(erofs::kChunk, file.size) * sizeof(erofs::Chunk)};
  }

  std::string contents_of(Node& node) {
    if (node.is_symlink()) return *node.target;
    return node.is_directory() ? listing_of(node) : "";
  }

  std::string listing_of(Node& directory) {
    using Named = std::pair<std::string_view, const Node*>;
    const Children& children = tree_.children(directory);
    std::vector<Named> all{{".", &directory}, {"..", places_[directory.number].parent}};
    all.insert(all.end(), children.begin(), children.end());
    std::ranges::inplace_merge(all, all.begin() + 2, {}, &Named::first);

    std::string listing;
    for (size_t first = 0, end = 0; first < all.size(); first = end) {
      for (uint64_t used = 0; end < all.size(); ++end) {
        used += sizeof(erofs::Dirent) + all[end].first.size();
        if (used > kBlock) break;
      }
      listing.resize(round_up(listing.size(), kBlock));
      auto name_at = static_cast<uint16_t>((end - first) * sizeof(erofs::Dirent));
      for (size_t index = first; index < end; ++index) {
        const auto& [name, node] = all[index];
        listing += bytes_of(erofs::Dirent{places_[node->number].nid, name_at, dirent_type_of(*node)});
        name_at += name.size();
      }
      for (size_t index = first; index < end; ++index) listing += all[index].first;
    }
    return listing;
  }

  FileTree& tree_;
  std::vector<Node*> order_;
  std::vector<Place> places_;  // By Node::number.
  uint64_t inode_blocks_ = 0;
  std::string image_;
};

}  // namespace

Metadata write_erofs(FileTree& tree) { return Writer(tree).run(); }

}  // namespace dsec::image
