#pragma once

#include <memory>
#include <string>
#include <vector>

#include "backend/backend.h"
#include "backend/container/caretaker.h"
#include "backend/container/layer_mounts.h"

namespace dsec::backend {

inline constexpr const char* kAgentSocket = "agent.sock";

struct ContainerParts {
  std::string id;
  std::string home;  // A short path to its directory.
  Limits limits;
  Fd pidfd;  // Of its agent.
  std::unique_ptr<Caretaker> caretaker;
  // Null if an adopted one's images were out of reach. It goes last, and unmounts what nothing else holds.
  std::unique_ptr<LayerMounts::Lease> layers;
  std::function<Origin()> find_origin;  // Another try at those.
  std::shared_ptr<const image::Snapshot> snapshot;
  std::shared_ptr<const cache::Reliance> reliance;
  std::vector<std::shared_ptr<const void>> holds;
};

std::unique_ptr<Instance> make_container(const Cgroups& cgroups, ContainerParts parts);

}  // namespace dsec::backend
