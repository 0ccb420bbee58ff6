#pragma once

#include <cstdint>
#include <string>

#include "base/fd.h"

namespace dsec::backend {

// It is free again when its last descriptor and mount have gone.
struct LoopDevice {
  Fd fd;
  std::string name;  // As in /dev.
};

// `flags` are LO_FLAGS_*, and a block size of 0 is the kernel's default.
LoopDevice attach_loop_device(int file, uint32_t flags, uint32_t block_size = 0);

}  // namespace dsec::backend
