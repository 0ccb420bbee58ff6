#pragma once

#include <cstdlib>

#include "wire/agent_start.h"

namespace dsec::agent {

inline bool has_own_kernel() { return std::getenv(wire::kOwnKernelVariable) != nullptr; }
inline bool has_all_rights() { return std::getenv(wire::kAllRightsVariable) != nullptr; }

}  // namespace dsec::agent
