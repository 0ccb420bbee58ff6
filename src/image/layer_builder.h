#pragma once

#include <string>

#include "base/units.h"
#include "image/blob_writer.h"
#include "image/file_tree.h"
#include "tree/entry.h"

namespace dsec::image {

struct LayerLimits {
  uint64_t entries = 5'000'000;      // Implied directories count too.
  uint64_t text_bytes = 512 * kMiB;  // Of names, links and xattrs.
  uint64_t file_bytes = 1024 * kGiB;
};

// Turns a stream of entries into a layer: contents go to a blob as they come, and the rest into a
// FileTree. Of two entries with one name the later wins. OCI's `.wh.` names become whiteouts and opaque
// directories, which hide only what lower layers have. Errors name the member.
class LayerBuilder final : public tree::Sink {
 public:
  // The entries' root is placed at `at`. Throws Code::invalid_argument unless that is absolute.
  LayerBuilder(const std::string& at, FileTree& tree, int blob_fd, const LayerLimits& limits = {},
               BlobUse use = BlobUse::kept);

  void begin(const tree::Entry& entry) override;
  void write(std::string_view data) override;
  void finish() override;  // Adds the blob to the tree, if there was data.

 private:
  Path resolve_parent(const tree::Entry& entry, std::string_view path);
  Node& make_directories(const tree::Entry& entry, const Path& path);
  Node& parent_for(const tree::Entry& entry, std::string_view path);
  void add_marker(const tree::Entry& entry, Node& parent, std::string_view name);
  void add_whiteout(Node& parent, std::string_view name);
  Node& linked_node(const tree::Entry& entry);
  Node& new_node(const tree::Entry& entry);
  void charge(const tree::Entry& entry, uint64_t entries, uint64_t text_bytes, uint64_t file_bytes = 0);
  void expect_whole_file() const;

  std::string at_;
  Path at_parts_;
  FileTree& tree_;
  BlobWriter blob_;
  LayerLimits limits_;
  LayerLimits used_{0, 0, 0};

  // Most entries lie beside the one before.
  std::string parent_path_;
  Node* parent_ = nullptr;

  std::string file_path_;
  uint64_t file_bytes_left_ = 0;
  bool keeps_contents_ = false;
};

}  // namespace dsec::image
