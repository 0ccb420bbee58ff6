#pragma once

#include "spawner/protocol.h"

namespace dsec::spawner {

// Moves the spawner to a mount namespace of a few mounts, since each container starts from a copy. Its
// /sys becomes every container's, and shows the network devices of the caller's namespace.
void enter_bare_root();

// In a new container: builds its view on the two detached mounts, and makes that the root.
void enter_sandbox_root(int root_mount, int dev_mount, const Request& request);

// Then, once nothing more is to be written to /proc/sys.
void mask_proc();

// What a guest needs besides, where root inside is the kernel's own, to be held as a container's is.
void mask_guest_controls();

// In a VM's keeper: a read-only root with these two detached mounts, at /usr and /dev.
void enter_machine_root(int programs_mount, int dev_mount, int sys_mount);

}  // namespace dsec::spawner
