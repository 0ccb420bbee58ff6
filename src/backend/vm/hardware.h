#pragma once

#include <string>

#include "backend/computer.h"
#include "backend/vm/settings.h"
#include "vm/plan.h"

namespace dsec::backend {

// What a full VM gets: what was asked for, or else what its image was packed with. `cores` and `processor`
// are this node's for a boot. Throws if a snapshot is to be restored and has, or needs, another.
image::Hardware settle_hardware(const ComputerSpec& asked, const image::DiskManifest& manifest, int64_t cores,
                                const std::string& processor);

// Equal for hosts that can take each other's snapshots.
std::string describe_processor(const VmSettings& settings, bool uses_kvm);

// These give the empty path if the host has none.
std::string find_render_node(const VmSettings& settings);
std::pair<std::string, std::string> find_uefi(const VmSettings& settings);  // Its code and its variables.

}  // namespace dsec::backend
