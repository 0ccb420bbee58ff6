#include "backend/container/host_memory.h"

#include <fcntl.h>
#include <sys/sysinfo.h>

#include <algorithm>
#include <filesystem>

#include "backend/container/kernel_text.h"
#include "backend/container/memory_group.h"
#include "base/error.h"
#include "base/files.h"
#include "base/units.h"

namespace dsec::backend {
namespace {

struct sysinfo host_sizes() {
  struct sysinfo sizes{};
  check(::sysinfo(&sizes), "measure the host");
  return sizes;
}

double stalled_share() {
  constexpr std::string_view kField = "full avg10=";
  try {
    const std::string text = read_file_at(AT_FDCWD, "/proc/pressure/memory");
    const size_t at = text.find(kField);
    return at == std::string::npos ? 0 : std::strtod(&text[at + kField.size()], nullptr) / 100;
  } catch (const Error&) {
    return 0;  // The kernel doesn't keep it.
  }
}

}  // namespace

uint64_t host_memory_bytes() {
  const struct sysinfo sizes = host_sizes();
  return uint64_t{sizes.totalram} * sizes.mem_unit;
}

bool host_has_swap() { return host_sizes().totalswap > 0; }

HostMemory measure_host_memory(const std::string& node_group, bool v1) {
  const std::string meminfo = read_file_at(AT_FDCWD, "/proc/meminfo");
  const uint64_t total = field_of(meminfo, "MemTotal") * kKiB;
  HostMemory memory{.bounds = {{"the host", total, field_of(meminfo, "MemAvailable") * kKiB}},
                    .has_free_swap = field_of(meminfo, "SwapFree") > 0,
                    .stalled_share = stalled_share()};
  const char* const limit_file = v1 ? "memory.limit_in_bytes" : "memory.max";
  for (std::filesystem::path path = node_group; exists_at(AT_FDCWD, path / limit_file);
       path = path.parent_path()) {
    const MemoryGroup group(open_at(AT_FDCWD, path, O_PATH | O_DIRECTORY), v1);
    if (path == node_group) memory.held_by_sandboxes = group.breakdown().held();
    if (const uint64_t limit = group.limit(); limit < total) {
      memory.bounds.push_back(
          {"the cgroup " + path.string(), limit, limit - std::min(group.breakdown().held(), limit)});
    }
  }
  return memory;
}

}  // namespace dsec::backend
