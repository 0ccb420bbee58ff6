#include "daemon/optional_features.h"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <sys/sysinfo.h>

#include <algorithm>

#include "backend/container/core_scheduling.h"
#include "backend/vm/guest_kernel.h"
#include "backend/vm/hardware.h"
#include "base/error.h"
#include "base/files.h"
#include "base/units.h"
#include "vm/tool.h"

namespace dsec::daemon {
namespace {

constexpr const char* kZswapSwitch = "/sys/module/zswap/parameters/enabled";
constexpr const char* kSwappiness = "/proc/sys/vm/swappiness";
constexpr const char* kMakeSwap =
    "fallocate -l 64G /swapfile && chmod 600 /swapfile && mkswap /swapfile && swapon /swapfile && "
    "echo '/swapfile none swap sw' >> /etc/fstab  # As large as all that will be paused at once";

std::string describe_zswap() {
  if (!exists_at(AT_FDCWD, kZswapSwitch)) return "";
  if (read_file_at(AT_FDCWD, kZswapSwitch).starts_with('Y')) return ", behind zswap";
  return fmt::format("; `echo Y > {}` would compress it in memory first", kZswapSwitch);
}

}  // namespace

Finding check_swap() {
  struct sysinfo system{};
  check(::sysinfo(&system), "measure the swap");
  if (system.totalswap == 0) return {"swap", true, "none, so a pause frees only cached files", kMakeSwap};
  if (exists_at(AT_FDCWD, kSwappiness) && read_number_at(AT_FDCWD, kSwappiness) == 0) {
    return {"swap", true, "vm.swappiness is 0, so a pause frees only cached files",
            sysctl_command("vm.swappiness", 60)};
  }
  return {"swap", true,
          fmt::format("{:.1f} GiB{}", static_cast<double>(system.totalswap * system.mem_unit) / kGiB,
                      describe_zswap())};
}

Finding check_core_scheduling() {
  using enum backend::CoreScheduling;
  const auto found = backend::core_scheduling();
  return {"core scheduling", true,
          found == present ? "latency-sensitive sandboxes get whole cores"
          : found == not_needed
              ? "not needed: each core has one thread"
              : "no CONFIG_SCHED_CORE, so latency-sensitive work may share a core's threads"};
}

Finding check_microvms(const backend::VmSettings& settings, bool may_open_kvm) {
  std::string kernel;
  try {
    backend::require_qemu(settings);
    kernel = "Linux " + backend::KernelFiles(settings).release;
  } catch (const Error& error) {
    return {"microVMs", true, "none, so `run_microvm` is refused", error.what()};
  }
  if (settings.accel == "tcg") return {"microVMs", true, kernel + ", emulated as [vm] accel asks"};
  const char* const remedy = "turn on virtualization in the firmware, or nested virtualization in the cloud";
  if (!exists_at(AT_FDCWD, backend::kKvmDevice))
    return {"microVMs", true,
            kernel + (settings.accel == "kvm" ? ", refused" : ", emulated") + ": there is no /dev/kvm",
            remedy};
  if (!may_open_kvm) return {"microVMs", true, kernel + "; /dev/kvm is there, and --try-kvm would try it"};
  try {
    backend::decide_on_kvm({.accel = "kvm"});
    return {"microVMs", true, kernel + ", under KVM"};
  } catch (const Error& error) {
    return {"microVMs", true, kernel + "; " + error.what(), remedy};
  }
}

Finding check_full_vms(const backend::VmSettings& settings) {
  try {
    backend::require_qemu(settings);
  } catch (const Error& error) {
    return {"full VMs", true, "none, so `run_fullvm` is refused", error.what()};
  }
  std::vector<std::string> lacks;
  if (!exists_at(AT_FDCWD, vm::kImageTool)) lacks.emplace_back("qemu-utils, to import disks");
  if (backend::find_uefi(settings).first.empty()) lacks.emplace_back("ovmf, for UEFI");
  if (!exists_at(AT_FDCWD, vm::kFirewallTool)) lacks.emplace_back("nftables, for their network rules");
  const std::string render_node = backend::find_render_node(settings);
  return {"full VMs", true,
          render_node.empty() ? "with no 3D, since there is no render node" : "with 3D on " + render_node,
          lacks.empty() ? "" : fmt::format("install {}", fmt::join(lacks, "; "))};
}

Finding check_gpus(const gpu::Settings& settings) {
  const gpu::Inventory inventory = gpu::discover(settings);
  std::vector<std::string> names(inventory.devices.size());
  std::ranges::transform(inventory.devices, names.begin(), &gpu::Device::name);
  if (names.empty()) names.emplace_back("none, so `gpu` is refused");
  return {"GPUs", true, fmt::format("{}", fmt::join(names, ", ")),
          fmt::format("{}", fmt::join(inventory.problems, "; "))};
}

}  // namespace dsec::daemon
