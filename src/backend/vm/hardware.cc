#include "backend/vm/hardware.h"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"

namespace dsec::backend {
namespace {

constexpr const char* kInsteadOfSnapshot = "; with cold_boot its disk boots instead";

}  // namespace

image::Hardware settle_hardware(const ComputerSpec& asked, const image::DiskManifest& manifest, int64_t cores,
                                const std::string& processor) {
  const bool is_restored = manifest.states > 0 && !asked.cold_boot;
  image::Hardware hardware = manifest.hardware.value_or(image::Hardware());
  const auto settle = [&]<typename Value>(const char* name, const std::optional<Value>& wish, Value& value) {
    if (is_restored && wish && *wish != value) {
      throw Error(Code::invalid_argument, fmt::format("the snapshot's {} is {}, and not {}{}", name, value,
                                                      *wish, kInsteadOfSnapshot));
    }
    value = wish.value_or(value);
  };
  settle("firmware", asked.firmware, hardware.firmware);
  settle("disk_bus", asked.disk_bus, hardware.disk_bus);
  settle("network_card", asked.network_card, hardware.network_card);
  if (!is_restored || asked.display != "virtio" || hardware.display == "vga")
    settle("display", asked.display, hardware.display);
  settle("screen_width", asked.screen_width, hardware.screen_width);
  settle("screen_height", asked.screen_height, hardware.screen_height);
  settle("memory_limit_mb", asked.memory_mb, hardware.memory_mb);
  // A snapshot's agent must be woken in any case, since it holds the processes that it has started.
  hardware.agent = (is_restored && hardware.agent) || asked.agent.value_or(hardware.agent);
  if (is_restored && hardware.processor != processor) {
    throw Error(Code::missing_feature,
                fmt::format("the snapshot needs the processor {}, and this node has {}{}",
                            quote(hardware.processor), quote(processor), kInsteadOfSnapshot));
  }
  if (!is_restored) hardware.cores = cores;
  hardware.processor = processor;
  // Anyone can make an image.
  const auto is_within = [](int64_t value, int64_t most) { return value >= 1 && value <= most; };
  if (!is_within(hardware.memory_mb, 1 << 24) || !is_within(hardware.cores, 255) ||
      !is_within(hardware.screen_width, 4096) || !is_within(hardware.screen_height, 4096) ||
      (is_restored && hardware.display != "vga" && hardware.display != "virtio_2d"))
    throw Error(Code::invalid_image, "the disk's image is damaged: its hardware makes no sense");
  return hardware;
}

std::string describe_processor(const VmSettings& settings, bool uses_kvm) {
  std::string accelerator = uses_kvm ? "kvm" : "tcg";
  if (!settings.processor.empty()) return accelerator + " " + settings.processor;
  if (!uses_kvm) return accelerator;
  const std::string info = read_file_at(AT_FDCWD, "/proc/cpuinfo");
  for (const std::string_view line : split(info, '\n')) {
    if (line.starts_with("model name")) return "kvm " + std::string(trim(line.substr(line.find(':') + 1)));
  }
  return accelerator;
}

std::string find_render_node(const VmSettings& settings) {
  if (settings.render_node == "none") return {};
  if (settings.render_node != "auto") return settings.render_node;
  const Fd devices(::open("/dev/dri", O_PATH | O_DIRECTORY | O_CLOEXEC));
  for (const std::string& name : devices ? names_in(devices.get()) : std::vector<std::string>()) {
    if (name.starts_with("renderD")) return "/dev/dri/" + name;
  }
  return {};
}

std::pair<std::string, std::string> find_uefi(const VmSettings& settings) {
  std::pair files(settings.uefi + "/OVMF_CODE_4M.fd", settings.uefi + "/OVMF_VARS_4M.fd");
  if (!settings.uefi.starts_with("/usr/") || !exists_at(AT_FDCWD, files.first) ||
      !exists_at(AT_FDCWD, files.second))
    return {};
  return files;
}

}  // namespace dsec::backend
