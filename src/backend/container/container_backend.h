#pragma once

#include <memory>
#include <string>

#include "backend/backend.h"
#include "backend/vm/settings.h"
#include "gpu/inventory.h"
#include "image/store.h"

namespace dsec::backend {

struct ContainerOptions {
  std::string data_dir;  // Absolute.
  std::string node_id;
  std::string cgroup_parent;
  bool force_loop_devices = false;
  bool allows_nesting = true;
  store::Settings store;
  uint64_t cache_bytes = 0;
  gpu::Driver gpu_driver;
  VmSettings vm;
};

// Needs enter_private_mounts(). At most one in a process, since it sets the working directory.
std::unique_ptr<Backend> make_container_backend(image::Store& images, const ContainerOptions& options);

}  // namespace dsec::backend
