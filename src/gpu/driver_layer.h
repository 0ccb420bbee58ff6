#pragma once

#include "gpu/inventory.h"
#include "tree/entry.h"

namespace dsec::gpu {

// Sends the driver as a layer. One mount then serves all sandboxes, where binding its files would take
// dozens in each.
void write_driver_layer(const Driver& driver, tree::Sink& sink);

}  // namespace dsec::gpu
