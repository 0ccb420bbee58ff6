#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/fd.h"
#include "image/image.h"
#include "image/maker.h"
#include "store/catalog.h"
#include "tree/entry.h"

namespace dsec::image {

// A layer that is stored, and stays for as long as this is held.
struct StoredLayer;
using Layer = std::shared_ptr<const StoredLayer>;
const LayerInfo& info_of(const Layer& layer);

class Snapshots;
class View;

// A tree that has arrived on the disk and is no image yet. Without an import, it leaves nothing.
class Staged {
 public:
  struct File {
    uint64_t size = 0;
    std::function<size_t(std::span<char> buffer)> read;  // Returns 0 at the end.
  };

  virtual ~Staged() = default;

  // Null unless a regular file is there. Links are followed within the tree. Safe across threads.
  virtual std::optional<File> open(const std::string& path) = 0;
};

// How long stack() may take to find an image.
enum class Nearness {
  at_hand,
  to_confirm,  // Two seconds: it asks the shared store, but can do without.
  far,         // It needs the shared store, or the image is missing.
};

// What an image has from its registry or archive, besides its layers. See Image.
struct Heritage {
  Defaults defaults;
  std::string origin;
  std::string platform;
  std::string extras;
  uint64_t base_layers = 0;
};

enum class Reuse { known_layers, nothing };

struct Sharing {
  std::shared_ptr<store::Objects> objects;  // Null for a node on its own.
  std::string node_id;
  uint64_t metadata_bytes = 0;  // The most to keep of images that are not in use.
};

// Has a say in each change of a name.
class Accountant {
 public:
  virtual ~Accountant() = default;

  // Calls `work`, or throws. `image` is null for a removal. One name has one change at a time.
  virtual void change(const std::string& name, const Image* image, const Maker& maker,
                      const std::function<void()>& work) = 0;
};

// The images of a node: those in its directory, and those of the shared store, where all new ones go if
// there is one. Safe across threads; every call may block on the disk or the store. A reference is
// NAME[:TAG], or a digest as "sha256:..." or "NAME@sha256:...": an image's own, or its origin's.
class Store {
 public:
  // Makes the directory if need be, and removes what an interrupted import left. Throws
  // Code::unreadable_data if it is damaged or newer, and Code::unavailable while another Store has it.
  // Doesn't reach the shared store.
  explicit Store(const std::string& directory, const Sharing& sharing = {});
  ~Store();

  void set_accountant(Accountant* accountant);  // While no other call is in progress.
  bool is_shared() const;
  store::Objects* shared_objects() const;  // Null for a node on its own.

  // The shared store is asked anew what names mean. While it is away, the last answers still stand. Never
  // blocks.
  void forget_names();

  // Makes an image of one layer, with the tree placed at the absolute path `at`. It is durable when
  // this returns; after a failure nothing is left. The name is checked before the source is read.
  Image import(const std::string& name, const std::string& at, const Source& source, const Maker& maker = {});

  // The same in two steps, for a caller who must first look at what has come.
  std::unique_ptr<Staged> stage(const std::string& at, const Source& source);
  Image import(const std::string& name, Staged& staged, const Maker& maker = {});

  // The same for the platform's own files: the image has no name and is not listed, and its digest
  // is a reference for as long as this store is open. As in any layer, a directory that holds
  // `.wh..wh..opq` hides whatever lies under it, even a link.
  Image import_internal(const Source& source);

  // The OCI layer whose uncompressed tar has this digest. The source is read only if no caller of that realm
  // has converted it before or is doing so, and must throw unless the digest is right. The layer stays,
  // through restarts, until an image has it or collect() runs.
  Layer convert(const std::string& digest, const Source& source, Reuse reuse = Reuse::known_layers,
                const Maker& maker = {});

  // Makes an image of the layers, lowest first. The name may be NAME@DIGEST, with the origin's digest.
  Image assemble(const std::string& name, const std::vector<Layer>& layers, const Heritage& heritage = {},
                 const Maker& maker = {});

  // The layers of an image that gives the same tree as the stack's first `images`, while the stack lives.
  // With a shared store, it uploads those that only this node has.
  std::vector<Layer> layers_of(const Stack& stack, size_t images);
  Layer keep(Staged& staged);

  // Layers that were made by keep(), under a digest of what made them. They last as converted ones do.
  Layer recall(const std::string& key);  // Null if there is none.
  void remember(const std::string& key, const Layer& layer);

  Image find(const std::string& reference) const;  // Throws Code::image_not_found.
  std::vector<Image> list() const;                 // Sorted by name.

  // For each layer of an image that find() gave, how much of its data is on this node. `in_cache` says that
  // of a pack.
  std::vector<uint64_t> bytes_at_hand(const Image& image,
                                      const std::function<uint64_t(const store::Pack&)>& in_cache);

  // Under each of its names. It always asks the shared store.
  std::vector<Image> look_up(const std::string& reference) const;

  // A caller that `can_do_without` may get an answer that is a second old, or the last if the store is away.
  bool has(const std::string& reference, bool can_do_without) const;

  // What a pull needn't fetch again: the image of just this full name. With a shared store, only one that is
  // there with all its packs.
  std::optional<Image> find_published(const std::string& name);

  // Removes the name at once. The node's files go when nothing uses them, and the store's at collect().
  // Returns what it removed. A digest must have just one name.
  Image remove(const std::string& reference);

  // Removes the layers that no image has and no sandbox uses, here and in the shared store.
  store::Collected collect(bool is_dry_run, const std::stop_token& stop = {});

  // Lets other nodes collect the shared images that no Stack has. For a node that stops.
  void release_idle_holds();

  // Resolves the references, lowest first, and fits each layer to those under it. Quick when the
  // same images were stacked before. Two volumes may share a blob. At most 256 references.
  std::shared_ptr<const Stack> stack(const std::vector<std::string>& references);

  // As one image with no name and no defaults.
  std::shared_ptr<const Stack> stack_of(const std::vector<Layer>& layers);

  // With an image of import_internal() on top.
  std::shared_ptr<const Stack> stack_over(const Stack& lower, const std::string& internal);

  View view(std::vector<Volume> volumes) const;
  Snapshots& snapshots();
  Fd make_scratch_file() const;  // On the images' disk, with no name.

  // That of the farthest. This call and the next never block.
  Nearness nearness(const std::vector<std::string>& references);

  // For a sandbox of the node's last process: keeps those of its images that the node holds in the shared
  // store, whether or not they can be stacked again.
  std::vector<std::shared_ptr<const void>> keep_holds(const std::vector<std::string>& digests);

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace dsec::image
