#include "backend/container/size_files.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/units.h"

namespace dsec::backend {

std::string meminfo_text(uint64_t total_bytes, const MemoryGroup::Breakdown& use) {
  const uint64_t available = total_bytes - std::min(use.held(), total_bytes);
  std::string text;
  const auto add = [&](std::string_view name, uint64_t bytes) {
    text += fmt::format("{:<15} {:>11} kB\n", std::string(name) + ":", bytes / kKiB);
  };
  add("MemTotal", total_bytes);
  add("MemFree", available - std::min(use.cached, available));
  add("MemAvailable", available);
  add("Buffers", 0);
  add("Cached", use.cached + use.shared);
  add("SwapCached", 0);
  add("Active", use.anonymous + use.shared);
  add("Inactive", use.cached);
  for (const char* name : {"SwapTotal", "SwapFree", "Dirty", "Writeback"}) add(name, 0);
  add("AnonPages", use.anonymous);
  add("Mapped", 0);
  add("Shmem", use.shared);
  add("Slab", use.kernel);
  add("SReclaimable", 0);
  add("SUnreclaim", use.kernel);
  add("CommitLimit", total_bytes);
  add("Committed_AS", use.held());
  return text;
}

std::string online_text(const Cores& cores) { return fmt::format("{}\n", fmt::join(cores, ",")); }

std::string cpuinfo_text(const std::string& hosts, size_t processors) {
  size_t end = 0;
  for (size_t count = 0; count < processors && end != std::string::npos; ++count) {
    end = hosts.find("\n\n", end);
    if (end != std::string::npos) end += 2;
  }
  return hosts.substr(0, end);
}

}  // namespace dsec::backend
