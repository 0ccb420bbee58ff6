#pragma once

#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "backend/backend.h"
#include "backend/container/cache_process.h"
#include "base/fd.h"
#include "cache/reliance.h"
#include "image/store.h"

namespace dsec::backend {

// Lowest first. The stack is the origin's, or has more on top.
std::vector<image::Volume> volumes_of(const Origin& origin, const image::Stack& stack,
                                      const image::Snapshot* mask);

// Moves the process to a mount namespace of its own. Call it before any thread starts.
void enter_private_mounts();

// Mounts each volume once for all the sandboxes that use it, so that they share its page cache. Mounting
// one holds up only those who want that one.
//
// The mounts lie in the node's private namespace and vanish with the node; a sandbox's overlay holds
// its own references. The process's working directory becomes the one with the mounts, because before
// Linux 6.8 all of an overlay's layers must be named within 255 bytes.
class LayerMounts {
  struct Mount;

 public:
  // Keeps an origin's volumes mounted.
  class Lease {
   public:
    // The mask counts as a part of the images. So does what `with_driver` has over the origin's stack.
    Lease(LayerMounts& mounts, Origin origin, std::shared_ptr<const image::Snapshot> mask = nullptr,
          std::shared_ptr<const image::Stack> with_driver = nullptr);
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease();
    const Origin& origin() const { return origin_; }
    const std::string& lowerdir() const { return lowerdir_; }
    const std::string& lowerdir_of_images() const { return lowerdir_of_images_; }

    // Tells the cache that a sandbox starts on them. Null if none of them is loaded on demand.
    std::shared_ptr<const cache::Reliance> begin_reading() const;

   private:
    void release();
    LayerMounts& mounts_;
    Origin origin_;
    std::shared_ptr<const image::Snapshot> mask_;
    std::shared_ptr<const image::Stack> with_driver_;
    std::shared_ptr<const CacheProcess::Generation> generation_;  // Null if no volume has a pack.
    std::vector<std::shared_ptr<Mount>> acquired_;
    std::string lowerdir_;
    std::string lowerdir_of_images_;
  };

  LayerMounts(std::string directory, Fd id_map, bool force_loop_devices, CacheProcess& cache);
  LayerMounts(const LayerMounts&) = delete;
  LayerMounts& operator=(const LayerMounts&) = delete;
  ~LayerMounts();

  // Unmounts unused volumes: those whose files were removed or whose cache process died, and the oldest
  // past a fixed number.
  void trim();

 private:
  using Key = std::pair<std::string, uint64_t>;  // The volume's, and the generation that serves its packs.

  struct Mount {
    Key key;
    size_t number = 0;  // Its directory's name.
    std::string metadata_path;
    size_t users = 0;

    std::mutex mounting;  // For the rest, which doesn't change once it is mounted.
    bool is_mounted = false;
    std::vector<std::string> packs;
    std::vector<cache::PackKey> on_demand;
    std::vector<std::shared_ptr<void>> pins;
  };

  std::shared_ptr<Mount> acquire(const Key& key, const image::Volume& volume);
  void ensure_mounted(Mount& mount, const image::Volume& volume, const CacheProcess::Generation* generation);
  bool is_worth_keeping(const Mount& mount) const;

  std::string directory_;
  Fd id_map_;
  bool force_loop_devices_;
  CacheProcess& cache_;
  std::mutex mutex_;
  std::map<Key, std::shared_ptr<Mount>> mounts_;
  std::list<std::shared_ptr<Mount>> unused_;  // Oldest first.
  std::set<size_t> free_numbers_;
  size_t numbers_ = 0;
};

}  // namespace dsec::backend
