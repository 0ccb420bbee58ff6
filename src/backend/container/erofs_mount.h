#pragma once

#include <vector>

#include "base/fd.h"

namespace dsec::backend {

// A volume's metadata, or one of its blobs.
struct Device {
  Fd file;
  bool is_on_demand = false;  // A cache process serves it.
};

// A detached, read-only mount whose owners are shifted by the user namespace `id_map`. It reads the
// volume's files directly where the kernel can (6.12, or 7.0 on demand, and not on every file system), and
// otherwise through loop devices, which go away with it.
Fd mount_volume(const std::vector<Device>& devices, int id_map, bool force_loop_devices);

}  // namespace dsec::backend
