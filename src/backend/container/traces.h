#pragma once

#include "backend/backend.h"
#include "backend/container/cgroups.h"

namespace dsec::backend {

// All but what its disk tells.
Traces read_traces(const Cgroups& cgroups, const std::string& id);

}  // namespace dsec::backend
