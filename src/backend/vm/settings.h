#pragma once

#include <cstdint>
#include <string>

namespace dsec::backend {

inline constexpr const char* kKvmDevice = "/dev/kvm";

struct VmSettings {
  std::string accel = "auto";  // Or "kvm" or "tcg".
  std::string qemu = "/usr/bin/qemu-system-x86_64";
  std::string kernel;           // A directory. Empty for the one beside the programs.
  uint64_t cores = 4;           // Of a guest with no limit.
  std::string layers = "pmem";  // Or "blk".
  bool templates = true;
  bool reclaim = true;
  double reclaim_after = 30;  // Seconds.
  double patience = 60;

  // For full VMs.
  uint64_t ahead_mb = 1024;
  std::string render_node = "auto";  // Or a path, or "none".
  std::string uefi = "/usr/share/OVMF";
  std::string processor;  // As QEMU's -cpu has it. Empty for the host's.

  bool operator==(const VmSettings&) const = default;
};

}  // namespace dsec::backend
