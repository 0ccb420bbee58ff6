#include "backend/container/core_map.h"

#include <algorithm>
#include <cmath>

namespace dsec::backend {
namespace {

constexpr double kBusyThread = 1000;
constexpr int64_t kCostOfMoving = 300;

}  // namespace

CoreMap::CoreMap(const Cores& cores) : size_(cores.size()) {
  for (const int core : cores) loads_[core] = 0;
}

Cores CoreMap::quietest(size_t count, const Cores& present) const {
  std::vector<std::pair<int64_t, int>> ranked;
  ranked.reserve(loads_.size());
  for (const auto& [core, load] : loads_) {
    ranked.emplace_back(load + (std::ranges::binary_search(present, core) ? 0 : kCostOfMoving), core);
  }
  std::ranges::sort(ranked);
  Cores chosen(std::min(count, ranked.size()));
  for (size_t i = 0; i < chosen.size(); ++i) chosen[i] = ranked[i].second;
  std::ranges::sort(chosen);
  return chosen;
}

CoreMap::Seat::Seat(CoreMap& map, size_t count) : map_(map) {
  const std::lock_guard lock(map_.mutex_);
  cores_ = map_.quietest(count, {});
  add_load(1);
}

CoreMap::Seat::Seat(CoreMap& map, Cores cores) : map_(map), cores_(std::move(cores)) {
  const std::lock_guard lock(map_.mutex_);
  add_load(1);
}

CoreMap::Seat::~Seat() {
  const std::lock_guard lock(map_.mutex_);
  add_load(-1);
}

// An adopted sandbox may be on cores that this node doesn't have.
void CoreMap::Seat::add_load(int sign) const {
  for (const int core : cores_) {
    if (const auto found = map_.loads_.find(core); found != map_.loads_.end()) found->second += sign * load_;
  }
}

bool CoreMap::Seat::set_demand(double demand) {
  const std::lock_guard lock(map_.mutex_);
  add_load(-1);
  load_ = 1 + std::llround(kBusyThread * std::min(demand / static_cast<double>(cores_.size()), 1.0));
  Cores chosen = load_ > 1 ? map_.quietest(cores_.size(), cores_) : cores_;
  const bool has_moved = chosen != cores_;
  cores_ = std::move(chosen);
  add_load(1);
  return has_moved;
}

}  // namespace dsec::backend
