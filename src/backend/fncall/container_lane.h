#pragma once

#include <functional>
#include <memory>

#include "backend/container/layer_mounts.h"
#include "backend/fncall/room.h"

namespace dsec::backend {

// What the container back end lends a lane.
struct LaneHost {
  const Cgroups& cgroups;
  SpawnerProcess& spawner;
  uint64_t memory_bytes;
  std::function<std::unique_ptr<LayerMounts::Lease>()> mount_layers;
};

std::unique_ptr<Lane> make_container_lane(LaneHost host, LaneSpec spec);

}  // namespace dsec::backend
