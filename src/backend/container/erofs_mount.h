#pragma once

#include "base/fd.h"
#include "image/store.h"

namespace dsec::backend {

// A detached, read-only mount whose owners are shifted by the user namespace `id_map`. It reads the
// volume's files directly where the kernel can (6.12, and not on every file system), and otherwise
// through loop devices, which go away with it.
Fd mount_volume(const image::Volume& volume, int id_map, bool force_loop_devices);

}  // namespace dsec::backend
