#pragma once

#include <mutex>
#include <optional>

#include "backend/container/blank_disks.h"
#include "backend/vm/guest_kernel.h"
#include "backend/vm/launcher.h"
#include "backend/vm/window.h"
#include "image/keyed_mutex.h"
#include "image/lru_cache.h"

namespace dsec::backend {

// Starts microVMs, and keeps their templates. Until the first is asked for, it needs no kernel. Safe across
// threads.
class MicroVms {
 public:
  MicroVms(Launcher& launcher, BlankDisks& blank_disks);

  void warm_up(const Origin& origin, const Limits& limits);
  std::unique_ptr<Instance> start(SandboxParts parts, const Origin& origin);

 private:
  struct Design {
    vm::Plan plan;
    uint64_t disk_bytes = 0;
    std::vector<image::BlobPlace> files;
    std::vector<std::shared_ptr<const void>> holds;
  };

  const GuestKernel& kernel();
  Design design(const Origin& origin, const Limits& limits);
  std::shared_ptr<const Capture> template_for(const Design& design);
  void furnish_for_boot(int machine, uint64_t disk_bytes);

  Launcher& launcher_;
  BlankDisks& blank_disks_;

  std::mutex preparing_;
  std::optional<GuestKernel> kernel_;

  image::KeyedMutex booting_;
  std::mutex finding_;
  image::LruCache<std::shared_ptr<const Capture>> templates_;
};

}  // namespace dsec::backend
