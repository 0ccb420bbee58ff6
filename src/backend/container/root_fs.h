#pragma once

#include <cstdint>
#include <string>

#include "base/fd.h"
#include "gpu/inventory.h"
#include "tree/entry.h"

// The file systems of a container that only the host's root can make. All are detached mounts.
namespace dsec::backend {

inline constexpr const char* kUpperDirectory = "upper";  // Within a disk.

// The layer on top of every container: mount points, and the files that name the host.
void write_system_files(tree::Sink& sink);

// Overlays the layers with a new writable disk, which it makes in the directory `disk`.
Fd mount_root(const std::string& lowerdir, int disk);

Fd mount_read_only_root(const std::string& lowerdir);

Fd mount_dev(uint64_t shm_bytes);
void add_devices(int dev, const gpu::Nodes& nodes);

// Mounts a directory of the host at `path` in the running container whose agent is `pidfd`.
void attach_to_container(int pidfd, int directory, const std::string& path, bool is_read_only);

}  // namespace dsec::backend
