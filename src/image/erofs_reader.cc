#include "image/erofs_reader.h"

#include <unistd.h>

#include <algorithm>
#include <unordered_map>

#include "base/error.h"
#include "base/units.h"
#include "digest/sha256.h"
#include "tree/path.h"

namespace dsec::image {
namespace {

using erofs::kBlock;
using erofs::Layout;

void expect(bool holds) {
  if (!holds) throw Error(Code::unreadable_data, "a layer's metadata is damaged");
}

std::string_view slice(std::string_view bytes, uint64_t at, uint64_t size) {
  expect(at <= bytes.size() && size <= bytes.size() - at);
  return bytes.substr(at, size);
}

bool is_text(std::string_view bytes, size_t longest) {
  return !bytes.empty() && bytes.size() <= longest && bytes.find('\0') == std::string_view::npos;
}

template <typename Struct>
Struct parse(std::string_view bytes, uint64_t at = 0) {
  Struct value;
  slice(bytes, at, sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
  return value;
}

class Reader {
 public:
  explicit Reader(Fd file)
      : file_(std::move(file)), size_(check(::lseek(file_.get(), 0, SEEK_END), "measure a layer")) {}

  void read_root(FileTree& tree) {
    const auto super = read<erofs::SuperBlock>(erofs::kSuperBlockAt);
    expect(super.magic == erofs::SuperBlock::kMagic && super.blocks * kBlock == size_);
    for (uint64_t index = 0; index < super.devices; ++index) {
      const auto device = read<erofs::Device>((super.device_table_slot + index) * sizeof(erofs::Device));
      tree.blobs.push_back({std::string(device.tag, sizeof device.tag), device.blocks});
      expect(is_sha256_hex(tree.blobs.back().sha256));
    }
    read_node(tree, super.root_nid, tree.root());
    expect(tree.root().is_directory());
  }

  void read_children(FileTree& tree, Node& directory) {
    const Extent extent = listings_.at(directory.number);
    const std::string listing(read(extent.at, extent.size));
    for (uint64_t at = 0; at < listing.size(); at += kBlock) {
      const std::string_view block = std::string_view(listing).substr(at, kBlock);
      const uint64_t names_at = parse<erofs::Dirent>(block).name_at;
      expect(names_at > 0);
      for (uint64_t next = sizeof(erofs::Dirent); next <= names_at; next += sizeof(erofs::Dirent)) {
        const auto dirent = parse<erofs::Dirent>(block, next - sizeof(erofs::Dirent));
        const uint64_t end = next < names_at ? parse<erofs::Dirent>(block, next).name_at
                                             : std::min(block.find('\0', dirent.name_at), block.size());
        const std::string_view name = slice(block, dirent.name_at, end - dirent.name_at);
        expect(is_text(name, tree::kLongestName) && name.find('/') == std::string_view::npos);
        if (name == "." || name == "..") continue;
        directory.children->emplace_hint(directory.children->end(), name, &node_at(tree, dirent.nid));
      }
    }
  }

 private:
  struct Extent {
    uint64_t at = 0;
    uint64_t size = 0;
  };

  // Valid until the next call. Not mmap, with which a disk's error would be a SIGBUS.
  std::string_view read(uint64_t at, uint64_t size) {
    expect(at <= size_ && size <= size_ - at);
    if (at < window_at_ || at + size > window_at_ + window_.size()) {
      window_at_ = at;
      window_.resize(std::min(std::max(size, 16 * kKiB), size_ - at));
      check(::lseek(file_.get(), static_cast<off_t>(at), SEEK_SET), "seek in a layer");
      expect(read_full(file_.get(), window_) == window_.size());
    }
    return std::string_view(window_).substr(at - window_at_, size);
  }

  template <typename Struct>
  Struct read(uint64_t at) {
    return parse<Struct>(read(at, sizeof(Struct)));
  }

  Node& node_at(FileTree& tree, uint64_t nid) {
    if (const auto known = linked_.find(nid); known != linked_.end()) {
      expect(!known->second->is_directory());
      return *known->second;
    }
    Node& node = tree.add(0);
    read_node(tree, nid, node);
    return node;
  }

  void read_node(FileTree& tree, uint64_t nid, Node& node) {
    const auto inode = read<erofs::Inode>(nid * erofs::kSlot);
    const auto layout = static_cast<Layout>(inode.format >> 1);
    expect((inode.format & erofs::Inode::kExtended) != 0);
    node.mode = inode.mode;
    node.implied = (inode.serial & erofs::Inode::kImplied) != 0;
    node.uid = inode.uid;
    node.gid = inode.gid;
    node.mtime_seconds = inode.mtime_seconds;
    node.mtime_nanoseconds = inode.mtime_nanoseconds;

    uint64_t end = nid * erofs::kSlot + sizeof inode;
    if (inode.xattr_words > 0) {
      const uint64_t size = (inode.xattr_words - 1) * erofs::kXattrWord;
      read_xattrs(tree, read(end + erofs::kXattrHeader, size), node);
      end += erofs::kXattrHeader + size;
    }
    const uint64_t contents_at = layout == Layout::inlined ? end : inode.where * kBlock;
    if (node.is_directory()) {
      listings_[node.number] = {contents_at, inode.size};
    } else if (node.is_symlink()) {
      node.target = tree.keep(std::string(read(contents_at, inode.size)));
      expect(is_text(*node.target, tree::kLongestPath));
    } else if (!S_ISREG(node.mode)) {
      node.device = inode.where;
    } else if (inode.size > 0) {
      expect(layout == Layout::chunks && inode.where == erofs::Inode::kChunkFormat &&
             inode.size <= INT64_MAX);
      node.size = inode.size;
      node.first_chunk = tree.chunks.size();
      end = erofs::round_up(end, sizeof(erofs::Chunk));
      for (uint64_t index = 0; index < erofs::count_of(erofs::kChunk, inode.size); ++index) {
        tree.chunks.push_back(read<erofs::Chunk>(end + index * sizeof(erofs::Chunk)));
        expect(tree.chunks.back().device <= tree.blobs.size());
      }
    }
    if (inode.links > 1 || node.is_directory()) linked_[nid] = &node;
  }

  static void read_xattrs(FileTree& tree, std::string_view area, Node& node) {
    Xattrs xattrs;
    for (uint64_t at = 0; at < area.size();) {
      const auto header = parse<erofs::Xattr>(area, at);
      expect(header.prefix < std::size(erofs::kXattrPrefixes));
      std::string name(erofs::kXattrPrefixes[header.prefix]);
      name += slice(area, at + sizeof header, header.name_size);
      const std::string_view value = slice(area, at + sizeof header + header.name_size, header.value_size);
      if (name == erofs::kOpaqueXattr) node.opaque = true;
      if (!name.starts_with(erofs::kOverlayXattrs)) xattrs.emplace(std::move(name), value);
      at += erofs::round_up(sizeof header + header.name_size + header.value_size, erofs::kXattrWord);
    }
    node.xattrs = tree.keep(std::move(xattrs));
  }

  Fd file_;
  uint64_t size_;
  std::string window_;
  uint64_t window_at_ = 0;
  std::unordered_map<uint32_t, Extent> listings_;  // By Node::number.
  std::unordered_map<uint64_t, Node*> linked_;     // By nid.
};

}  // namespace

FileTree read_erofs(Fd metadata) {
  const auto reader = std::make_shared<Reader>(std::move(metadata));
  FileTree tree([reader](FileTree& owner, Node& directory) { reader->read_children(owner, directory); });
  reader->read_root(tree);
  return tree;
}

}  // namespace dsec::image
