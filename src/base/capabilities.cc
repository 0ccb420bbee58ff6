#include "base/capabilities.h"

#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>

#include "base/error.h"

namespace dsec {

void bound_capabilities() {
  for (int capability = 0; capability < 64; ++capability) {
    if ((kCommandCapabilities & capability_bits({capability})) != 0) continue;
    if (::prctl(PR_CAPBSET_DROP, capability) == 0) continue;
    if (errno == EINVAL) break;  // Past the last that this kernel has.
    throw system_error("bound capabilities");
  }
}

void hold_only(uint64_t capabilities, uint64_t inheritable) {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  const auto half = [&](int shift) {
    const auto held = static_cast<uint32_t>(capabilities >> shift);
    return __user_cap_data_struct{held, held, static_cast<uint32_t>(inheritable >> shift)};
  };
  std::array sets{half(0), half(32)};
  check(::syscall(SYS_capset, &header, sets.data()), "drop capabilities");
}

void forbid_tracing() { check(::prctl(PR_SET_DUMPABLE, 0), "forbid tracing"); }

}  // namespace dsec
