#pragma once

#include <functional>
#include <mutex>
#include <optional>

#include "backend/container/cache_process.h"
#include "backend/container/spawner_process.h"
#include "backend/vm/capture.h"
#include "backend/vm/settings.h"
#include "backend/vm/vm_instance.h"

namespace dsec::backend {

// Starts the keepers of both kinds of VM. Until the first is asked for, it needs no QEMU. Safe across
// threads.
class Launcher {
 public:
  struct Means {
    SpawnerProcess& spawner;
    CacheProcess& cache;
    std::function<SandboxParts(const std::string& id, const Limits&)> begin_parts;
    std::function<void(const std::string& id)> remove;
  };
  Launcher(VmSettings settings, Means means, VmHost host);

  const VmSettings settings;
  const Means means;
  const VmHost host;

  vm::Plan begin_plan(const Limits& limits);  // With what both kinds have. Throws if there is no QEMU.
  // The first `disks` of them make up a full VM's disk.
  std::vector<Fd> open_pieces(const std::vector<image::BlobPlace>& places, SandboxParts& parts,
                              size_t disks = 0) const;

  // `furnish` fills the keeper's directory. Returns what the keeper says with `done`. After a failure the
  // caller must remove the parts.
  using Furnisher = std::function<void(int machine)>;
  std::string launch(SandboxParts& parts, const vm::Launch& launch, const std::vector<Fd>& pieces,
                     const Furnisher& furnish) const;
  void launch_fork(SandboxParts& parts, const Capture& source) const;

  void limit_cpu(const SandboxParts& parts,
                 const vm::Plan& plan) const;  // A sandbox's launch ends with this.

 private:
  std::mutex preparing_;
  std::optional<bool> uses_kvm_;
};

inline uint64_t microseconds_in(double seconds) { return static_cast<uint64_t>(seconds * 1e6); }

}  // namespace dsec::backend
