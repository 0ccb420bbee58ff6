#pragma once

#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "base/fd.h"
#include "image/store.h"

namespace dsec::backend {

// Moves the process to a mount namespace of its own. Call it before any thread starts.
void enter_private_mounts();

// Mounts each volume once for all the sandboxes that use it, so that they share its page cache.
//
// The mounts lie in the node's private namespace and vanish with the node; a sandbox's overlay holds
// its own references. The process's working directory becomes the one with the mounts, because before
// Linux 6.8 all of an overlay's layers must be named within 255 bytes.
class LayerMounts {
 public:
  // Keeps a stack's volumes mounted.
  class Lease {
   public:
    Lease(LayerMounts& mounts, std::shared_ptr<const image::Stack> stack);
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease();
    const image::Stack& stack() const { return *stack_; }
    const std::string& lowerdir() const { return lowerdir_; }

   private:
    void release();
    LayerMounts& mounts_;
    std::shared_ptr<const image::Stack> stack_;
    size_t acquired_ = 0;
    std::string lowerdir_;
  };

  LayerMounts(const std::string& directory, Fd id_map, bool force_loop_devices);

  // Unmounts unused volumes: those whose files were removed, and the oldest past a fixed number.
  void trim();

 private:
  struct Mount {
    std::string name;
    std::string metadata_path;
    size_t users = 0;
  };

  std::string acquire(const image::Volume& volume);

  Fd id_map_;
  bool force_loop_devices_;
  std::mutex mutex_;
  std::map<std::string, Mount> mounts_;  // By key.
  std::list<std::string> unused_;        // Keys, oldest first.
  std::vector<std::string> free_names_;
};

}  // namespace dsec::backend
