#pragma once

#include <string>

#include "backend/vm/settings.h"
#include "image/store.h"

namespace dsec::backend {

// A directory with `vmlinuz`, and its modules in modules/RELEASE.
struct KernelFiles {
  explicit KernelFiles(const VmSettings& settings);  // Throws Code::missing_feature.

  std::string directory;
  std::string release;
};

void require_qemu(const VmSettings& settings);  // Likewise.

// Opens /dev/kvm unless the setting is "tcg". Throws Code::missing_feature if it is "kvm", and that fails.
bool decide_on_kvm(const VmSettings& settings);

// What every guest of this node boots from.
struct GuestKernel {
  // Leaves vm::kKernelFile and vm::kInitramfsFile in the directory.
  GuestKernel(const KernelFiles& files, image::Store& images, int directory);

  std::shared_ptr<const image::Stack> modules;
  std::string mount_points;  // An internal image, to lie over a sandbox's.
};

}  // namespace dsec::backend
