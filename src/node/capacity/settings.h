#pragma once

#include <cstdint>

namespace dsec::node {

struct CapacitySettings {
  uint64_t memory_mb = 0;       // 0 for what the host has.
  uint64_t busy_sandboxes = 0;  // 0 for a number by the cores.

  bool operator==(const CapacitySettings&) const = default;
};

}  // namespace dsec::node
