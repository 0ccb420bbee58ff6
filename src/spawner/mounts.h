#pragma once

#include <cstdint>

namespace dsec::spawner {

// Moves the spawner to a mount namespace of three mounts, since each container starts from a copy.
void enter_bare_root();

// In a new container: builds its view on the two detached mounts, and makes that the root.
void enter_sandbox_root(int root_mount, int dev_mount, uint64_t shm_bytes);

// Then, once nothing more is to be written to /proc/sys.
void mask_kernel_files();

}  // namespace dsec::spawner
