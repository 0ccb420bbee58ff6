#pragma once

#include <cstdint>
#include <vector>

#include "base/units.h"

namespace dsec::vm {

inline constexpr uint64_t kLargestDiskBytes = 2048 * kGiB;

// Writes a user's raw or qcow2 disk as a plain qcow2 file that has only its data, and returns the disk's
// size. Throws Code::invalid_image with what is wrong. Only for a process in a VM's jail.
uint64_t convert_disk(int source, int target, const std::vector<int>& cgroup_entrances);

// Throws unless it is a qcow2 file that leads to no other. A backing file's name is harmless where QEMU is
// given that.
void require_self_contained(int qcow2, bool is_given_backing = false);

}  // namespace dsec::vm
