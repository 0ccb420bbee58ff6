#include "image/view.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "image/erofs_reader.h"
#include "tree/path.h"
#include "tree/status.h"

namespace dsec::image {
namespace {

using erofs::kChunk;
using tree::Kind;
using tree::Role;

// A blob is in the order of its source, which is nearly that of the names.
constexpr uint64_t kStretchChunks = 16;
constexpr uint64_t kStretchBytes = kStretchChunks * store::kChunkBytes;
constexpr size_t kKeptStretches = 16;

std::string joined(const Path& names) {
  std::string path;
  for (const std::string& name : names) path.append(path.empty() ? "" : "/").append(name);
  return path;
}

}  // namespace

tree::Entry entry_of(std::string path, const Node& node) {
  return {.path = std::move(path),
          .kind = tree::kind_of(node.mode),
          .mode = node.mode & 07777U,
          .uid = node.uid,
          .gid = node.gid,
          .mtime_seconds = node.mtime_seconds,
          .mtime_nanoseconds = node.mtime_nanoseconds,
          .size = node.size,
          .target = node.is_symlink() ? *node.target : "",
          .device_major = node.device >> 8 & 0xfff,
          .device_minor = (node.device & 0xff) | (node.device >> 12 & ~0xffU),
          .xattrs = node.xattrs == nullptr ? Xattrs() : *node.xattrs,
          .role = Role::plain};
}

View::View(std::vector<Volume> volumes, store::Objects* objects)
    : volumes_(std::move(volumes)), objects_(objects) {
  for (const Volume& volume : volumes_)
    trees_.push_back(read_erofs(open_at(AT_FDCWD, volume.metadata_path, O_RDONLY)));
  if (trees_.empty()) trees_.emplace_back();
}

Overlaid View::at(std::string_view normal_path) {
  Overlaid place = root();
  if (normal_path.empty()) return place;
  for (const std::string_view name : split(normal_path, '/')) place = place.child(name);
  return place;
}

std::string View::resolve(std::string_view path) {
  std::set<std::string> passed;
  return resolve(path, passed);
}

std::string View::resolve(std::string_view path, std::set<std::string>& passed) {
  const auto names = resolve_links(path, [&](const Path& so_far) {
    passed.insert(joined(so_far));
    return root().at(so_far).node();
  });
  if (!names)
    throw Error(Code::limit_exceeded, quote(path) + " is over 512 names deep, or lies behind over 40 links");
  return joined(*names);
}

size_t View::read_blob(const BlobPlace& place, uint64_t at, std::span<char> buffer) {
  if (const auto* const path = std::get_if<std::string>(&place)) {
    Fd& file = files_[*path];
    if (!file) file = open_at(AT_FDCWD, *path, O_RDONLY);
    return check(::pread(file.get(), buffer.data(), buffer.size(), static_cast<off_t>(at)), "read a layer");
  }
  const auto& pack = std::get<store::Pack>(place);
  if (at >= pack.bytes) return 0;
  const uint64_t start = at / kStretchBytes * kStretchBytes;
  auto found = std::ranges::find_if(
      stretches_, [&](const Stretch& stretch) { return stretch.at == start && stretch.pack == pack.id; });
  if (found == stretches_.end()) {
    const store::PackReader& reader = packs_.try_emplace(pack.id, *objects_, pack).first->second;
    const uint64_t first = start / store::kChunkBytes;
    if (stretches_.size() == kKeptStretches) stretches_.erase(stretches_.begin());
    stretches_.push_back(
        {pack.id, start, reader.read(first, std::min(kStretchChunks, pack.chunks() - first))});
    found = stretches_.end() - 1;
  }
  return found->bytes.copy(buffer.data(), buffer.size(), at - start);
}

View::Input View::open(const FileTree& layer, const Node& file) {
  return [this, &layer, &file, at = uint64_t{0}](std::span<char> buffer) mutable -> size_t {
    buffer = buffer.first(std::min({buffer.size(), file.size - at, kChunk - at % kChunk}));
    size_t size = buffer.size();
    if (size == 0) return 0;
    const erofs::Chunk chunk = layer.chunks[file.first_chunk + at / kChunk];
    if (chunk.block == erofs::Chunk::kHole) {
      std::ranges::fill(buffer, '\0');
    } else {
      const BlobPlace& blob = volumes_.at(&layer - trees_.data()).blobs.at(chunk.device - 1);
      size = read_blob(blob, chunk.block * erofs::kBlock + at % kChunk, buffer);
      if (size == 0) throw Error(Code::unreadable_data, "a layer's data is cut short");
    }
    at += size;
    return size;
  };
}

const BlobPlace* View::blob_that_is(const Overlaid& file) const {
  const auto chunks = std::span(file.layer().chunks)
                          .subspan(file.node()->first_chunk, erofs::count_of(kChunk, file.node()->size));
  for (size_t index = 0; index < chunks.size(); ++index) {
    if (chunks[index].device != chunks[0].device || chunks[index].block != index * (kChunk / erofs::kBlock))
      return nullptr;
  }
  return chunks.empty() ? nullptr
                        : &volumes_.at(&file.layer() - trees_.data()).blobs.at(chunks[0].device - 1);
}

View::Input View::open(const Overlaid& file) { return open(file.layer(), *file.node()); }

void View::read(const FileTree& layer, const Node& file, const Output& output) {
  buffer_.resize(256 * kKiB);
  const Input input = open(layer, file);
  while (const size_t size = input(buffer_)) output({buffer_.data(), size});
}

void View::read(const Overlaid& file, const Output& output) { read(file.layer(), *file.node(), output); }

std::string View::read_start(std::string_view path, size_t most) {
  const Overlaid file = at(resolve(path));
  if (!file.is_file()) return {};
  std::string text(std::min<uint64_t>(file.node()->size, most), '\0');
  const Input input = open(file);
  for (std::span<char> left = text; !left.empty();) left = left.subspan(input(left));
  return text;
}

void View::send_directory(FileTree& layer, Node& directory, const std::string& path, tree::Sink& sink,
                          std::unordered_map<const Node*, std::string>& first_names) {
  for (const auto& [name, node] : layer.children(directory)) {
    tree::Entry entry = entry_of(tree::join(path, name), *node);
    if (node->is_whiteout()) {
      sink.begin({.path = entry.path, .role = Role::whiteout});
    } else if (node->is_directory()) {
      if (node->opaque) entry.role = Role::opaque;
      sink.begin(entry);
      if (sink.most_names_in(entry.path) > 0) send_directory(layer, *node, entry.path, sink, first_names);
    } else if (sink.wants(entry)) {
      const auto [first, is_new] = first_names.try_emplace(node, entry.path);
      sink.begin(is_new ? entry : tree::as_hard_link(entry, first->second));
      if (is_new) read(layer, *node, [&](std::string_view data) { sink.write(data); });
    }
  }
}

void View::send_layer(size_t index, tree::Sink& sink) {
  std::unordered_map<const Node*, std::string> first_names;
  send_directory(trees_.at(index), trees_.at(index).root(), "", sink, first_names);
}

}  // namespace dsec::image
