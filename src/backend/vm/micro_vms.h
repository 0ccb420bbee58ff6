#pragma once

#include <mutex>
#include <optional>

#include "backend/container/blank_disks.h"
#include "backend/container/cache_process.h"
#include "backend/container/spawner_process.h"
#include "backend/vm/capture.h"
#include "backend/vm/guest_kernel.h"
#include "backend/vm/micro_vm.h"
#include "backend/vm/window.h"
#include "image/keyed_mutex.h"
#include "image/lru_cache.h"

namespace dsec::backend {

// Starts microVMs, and keeps their templates. Until the first is asked for, it needs neither QEMU nor a
// kernel. Safe across threads.
class MicroVms {
 public:
  struct Means {
    image::Store& images;
    SpawnerProcess& spawner;
    CacheProcess& cache;
    BlankDisks& blank_disks;
    std::function<SandboxParts(const std::string& id, const Limits&)> begin_parts;
    std::function<void(const std::string& id)> remove;
  };
  MicroVms(VmSettings settings, Means means, VmHost host);

  void warm_up(const Origin& origin, const Limits& limits);
  std::unique_ptr<Instance> start(SandboxParts parts, const Origin& origin);
  const VmHost& host() const { return host_; }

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
  std::vector<Fd> open_layers(const Design& design, SandboxParts& parts);
  void furnish_for_boot(int machine, uint64_t disk_bytes);
  void launch(SandboxParts& parts, const vm::Launch& launch, const std::vector<Fd>& layers,
              const std::function<void(int machine)>& furnish);

  const VmSettings settings_;
  const Means means_;
  const VmHost host_;

  std::mutex preparing_;
  std::optional<GuestKernel> kernel_;
  bool uses_kvm_ = false;

  image::KeyedMutex booting_;
  std::mutex finding_;
  image::LruCache<std::shared_ptr<const Capture>> templates_;
};

}  // namespace dsec::backend
