#pragma once

#include <atomic>

#include "backend/vm/launcher.h"
#include "backend/vm/spares.h"

namespace dsec::backend {

// Imports disks, and starts full VMs. Safe across threads.
class FullVms {
 public:
  explicit FullVms(Launcher& launcher);

  image::Image import_disk(const std::string& name, const Backend::Reader& read, const image::Maker& maker);

  // Returns once QEMU runs. The boot is still to come.
  std::unique_ptr<Instance> start(SandboxParts parts, const Origin& origin);

  void release_removed_images();
  void discard_spares() { spares_.close(); }

 private:
  struct Design {
    vm::Plan plan;
    image::Hardware hardware;
    uint64_t disk_bytes = 0;
    std::vector<image::BlobPlace> files;
  };

  Design design(const Origin& origin, const Limits& limits);
  void choose_display(Design& design) const;
  void launch(SandboxParts& parts, const Design& design, vm::Purpose purpose) const;
  SandboxParts make_spare(const Design& design, const Limits& limits) const;
  bool claim_spare(SandboxParts& parts, const Design& design, const Origin& origin);
  std::string_view start_anew(SandboxParts& parts, const Origin& origin);

  Launcher& launcher_;
  std::atomic<bool> has_3d_failed_ = false;
  Spares spares_;
};

}  // namespace dsec::backend
