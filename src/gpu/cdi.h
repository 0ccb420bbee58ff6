#pragma once

#include "gpu/inventory.h"

namespace dsec::gpu {

// The devices of every spec whose kind is VENDOR/gpu, as the Container Device Interface describes them. A
// spec or a device that can't be used is passed over whole, and named among the problems.
//
// Hooks are programs for the host's root, and none is run. The links that NVIDIA's would make are made.
Inventory read_cdi_specs(const std::vector<std::string>& directories);

}  // namespace dsec::gpu
