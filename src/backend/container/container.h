#pragma once

#include <memory>

#include "backend/container/caretaker.h"
#include "backend/container/layer_mounts.h"
#include "backend/sandbox_parts.h"

namespace dsec::backend {

struct ContainerParts {
  std::unique_ptr<Caretaker> caretaker;
  // Null if an adopted one's images were out of reach. It unmounts what nothing else holds.
  std::unique_ptr<LayerMounts::Lease> layers;
};

std::unique_ptr<Instance> make_container(const Cgroups& cgroups, SandboxParts parts, ContainerParts own);

}  // namespace dsec::backend
