#include "backend/container/swap_prefetch.h"

#include <sys/mman.h>
#include <sys/uio.h>

#include <algorithm>
#include <fstream>
#include <sstream>
#include <string>

#include "base/process.h"
#include "base/units.h"

namespace dsec::backend {
namespace {

constexpr uintptr_t kStepBytes = 256 * kMiB;

struct Mapping {
  uintptr_t begin = 0;
  uintptr_t end = 0;
  uint64_t inode = 0;
};

// Of a line such as "55d0-55f1 rw-p 00000000 00:00 0 [heap]".
Mapping parse_mapping(const std::string& line) {
  Mapping mapping;
  std::string skipped;
  char dash = 0;
  std::istringstream(line) >> std::hex >> mapping.begin >> dash >> mapping.end >> skipped >> skipped >>
      skipped >> std::dec >> mapping.inode;
  return mapping;
}

}  // namespace

void prefetch_from_swap(pid_t pid, const std::function<bool()>& is_wanted) {
  const Fd pidfd = try_open_pidfd(pid);
  std::ifstream smaps("/proc/" + std::to_string(pid) + "/smaps");
  Mapping mapping;
  for (std::string line; is_wanted() && std::getline(smaps, line);) {
    if (line.find('-') < line.find(' ')) mapping = parse_mapping(line);
    // For a mapped file the same advice would read the file, which may lie in a far store.
    if (!line.starts_with("Swap:") || line.ends_with(" 0 kB") || mapping.inode != 0) continue;
    for (uintptr_t at = mapping.begin; at < mapping.end && is_wanted(); at += kStepBytes) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr): an address of the other process.
      const iovec range{reinterpret_cast<void*>(at), std::min(kStepBytes, mapping.end - at)};
      if (::process_madvise(pidfd.get(), &range, 1, MADV_WILLNEED, 0) < 0) break;
    }
  }
}

}  // namespace dsec::backend
