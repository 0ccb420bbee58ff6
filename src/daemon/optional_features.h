#pragma once

#include "backend/vm/settings.h"
#include "daemon/finding.h"
#include "gpu/inventory.h"

// What a node can do without. A lack is at most a warning.
namespace dsec::daemon {

Finding check_swap();
Finding check_core_scheduling();
Finding check_microvms(const backend::VmSettings& settings, bool may_open_kvm);
Finding check_full_vms(const backend::VmSettings& settings);
Finding check_gpus(const gpu::Settings& settings);

}  // namespace dsec::daemon
