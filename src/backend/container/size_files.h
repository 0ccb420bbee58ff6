#pragma once

#include <cstdint>
#include <string>

#include "backend/container/core_map.h"
#include "backend/container/memory_group.h"

// The texts that stand in for the kernel's in a sandbox, so that programs size themselves to it.
namespace dsec::backend {

// Of one length for any use, so that it can be rewritten in place.
std::string meminfo_text(uint64_t total_bytes, const MemoryGroup::Breakdown& use);

std::string online_text(const Cores& cores);

// The host's, cut to its first processors.
std::string cpuinfo_text(const std::string& hosts, size_t processors);

}  // namespace dsec::backend
