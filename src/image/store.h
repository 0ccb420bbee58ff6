#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "tree/entry.h"

namespace dsec::image {

struct LayerInfo {
  std::string digest;  // "sha256:...", of the metadata, which pins the data.
  uint64_t metadata_bytes = 0;
  uint64_t data_bytes = 0;
  uint64_t inodes = 0;
};

struct Image {
  std::string name;  // "name:tag"; empty for an image that no name points to.
  std::string digest;
  int64_t created_at = 0;         // Unix seconds, when the name was set. Not part of the digest.
  std::vector<LayerInfo> layers;  // Lowest first.
};

// One EROFS file system to mount. Equal keys mean equal contents, so one mount can serve them all.
struct Volume {
  std::string key;
  std::string metadata_path;            // Absolute.
  std::vector<std::string> blob_paths;  // Absolute, in the order of the device table. May be empty.
};

// Images fitted onto each other. Its files stay in the store for as long as it lives.
struct Stack {
  std::vector<Image> images;    // As asked for.
  std::vector<Volume> volumes;  // Lowest first, for overlayfs. No key comes twice.
};

// Sends a whole tree to the sink, and does not call finish().
using Source = std::function<void(tree::Sink&)>;

// The images of a node, in one directory. Safe across threads; every call may block on the disk.
// A reference is NAME[:TAG], or a digest as "sha256:..." or "NAME@sha256:...".
class Store {
 public:
  // Makes the directory if need be, and removes what an interrupted import left. Throws
  // Code::unreadable_data if it is damaged or newer, and Code::unavailable while another Store has it.
  explicit Store(const std::string& directory);
  ~Store();

  // Makes an image of one layer, with the tree placed at the absolute path `at`. It is on disk when
  // this returns; after a failure nothing is left. The name is checked before the source is read.
  Image import(const std::string& name, const std::string& at, const Source& source);

  // The same for the platform's own files: the image has no name and is not listed, and its digest
  // is a reference for as long as this store is open. As in any layer, a directory that holds
  // `.wh..wh..opq` hides whatever lies under it, even a link.
  Image import_internal(const Source& source);

  Image find(const std::string& reference) const;  // Throws Code::image_not_found.
  std::vector<Image> list() const;                 // Sorted by name.

  // Removes the name at once, and the files when nothing uses them. Returns what it removed. A digest
  // must have just one name.
  Image remove(const std::string& reference);

  // Resolves the references, lowest first, and fits each layer to those under it. Quick when the
  // same images were stacked before. Two volumes may share a blob. At most 256 references.
  std::shared_ptr<const Stack> stack(const std::vector<std::string>& references);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace dsec::image
