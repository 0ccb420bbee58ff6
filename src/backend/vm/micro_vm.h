#pragma once

#include <functional>
#include <memory>

#include "backend/container/cgroups.h"
#include "backend/sandbox_parts.h"

namespace dsec::backend {

// In a VM's directory. The keeper owns the first, and holds the others open.
inline constexpr const char* kMachineDirectory = "machine";
inline constexpr const char* kReportFile = "report";
inline constexpr const char* kEndingFile = "ending";

inline constexpr uint64_t kUnlimitedDiskBytes = 256 * kGiB;

// What every microVM of a node is a part of.
struct VmHost {
  const Cgroups& cgroups;
  Fd captures;  // A directory.
  std::function<Fd(const Origin&, const Limits&)> mount_images;
};

// Without a pidfd, it is one whose keeper has ended and left word why.
std::unique_ptr<Instance> make_micro_vm(const VmHost& host, SandboxParts parts, std::optional<Origin> origin);

std::optional<Error> read_ending(const std::string& home);

}  // namespace dsec::backend
