#pragma once

#include "gpu/inventory.h"

namespace dsec::gpu {

// With no CDI spec: adds the GPUs and MIG instances of the driver that is installed under `root`.
void find_nvidia_gpus(const std::string& root, Inventory& inventory);

// A GPU that has MIG instances can be used only through them.
void drop_divided_gpus(std::vector<Device>& devices);

}  // namespace dsec::gpu
