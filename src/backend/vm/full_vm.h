#pragma once

#include "backend/vm/vm_instance.h"

namespace dsec::backend {

inline constexpr const char* kHardwareFile = "hardware";  // In a full VM's directory.

// `started_by` is empty for one that an earlier node started.
std::unique_ptr<Instance> make_full_vm(const VmHost& host, SandboxParts parts, std::optional<Origin> origin,
                                       std::string_view started_by);

}  // namespace dsec::backend
