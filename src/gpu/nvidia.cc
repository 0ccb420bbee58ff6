#include "gpu/nvidia.h"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"

namespace dsec::gpu {
namespace {

using std::filesystem::path;

// What NVIDIA's container toolkit calls the compute and utility libraries.
constexpr auto kComputeLibraries = std::to_array<std::string_view>(
    {"libcuda.so", "libcudadebugger.so", "libnvidia-allocator.so", "libnvidia-cfg.so",
     "libnvidia-compiler.so", "libnvidia-gpucomp.so", "libnvidia-ml.so", "libnvidia-nvvm.so",
     "libnvidia-nvvm70.so", "libnvidia-opencl.so", "libnvidia-ptxjitcompiler.so"});
constexpr auto kLibraryDirectories = std::to_array<const char*>(
    {"usr/lib/x86_64-linux-gnu", "usr/lib/aarch64-linux-gnu", "usr/lib64", "usr/lib"});

// The entries called PREFIX and a number.
std::map<unsigned, path> numbered(const path& directory, std::string_view prefix) {
  std::map<unsigned, path> found;
  std::error_code missing;
  for (const auto& entry : std::filesystem::directory_iterator(directory, missing)) {
    const std::string name = entry.path().filename();
    if (!name.starts_with(prefix)) continue;
    if (const auto number = parse_number<unsigned>(name.substr(prefix.size()))) found[*number] = entry.path();
  }
  return found;
}

void add_host_node(const path& root, const std::string& name, Nodes& nodes) {
  nodes[name] = device_at(root / "dev" / name);
}

// The right to use an instance is a device, whose number the driver gives in /proc.
void add_capability(const path& root, const path& instance, Nodes& nodes) {
  const uint64_t minor = read_number_at(AT_FDCWD, instance / "access", "DeviceFileMinor:");
  add_host_node(root, fmt::format("nvidia-caps/nvidia-cap{}", minor), nodes);
}

void add_instances(const path& root, unsigned number, const Device& whole, std::vector<Device>& devices) {
  const path instances = root / fmt::format("proc/driver/nvidia/capabilities/gpu{}/mig", number);
  for (const auto& [outer, gpu_instance] : numbered(instances, "gi")) {
    for (const auto& [inner, compute_instance] : numbered(gpu_instance, "ci")) {
      Device& part = devices.emplace_back(whole);
      part.name += fmt::format("/gi{}/ci{}", outer, inner);
      add_capability(root, gpu_instance, part.nodes);
      add_capability(root, compute_instance, part.nodes);
    }
  }
}

// Links are followed only by the host, so each file goes in under the name that it has there.
void add_libraries(const path& root, Driver& driver) {
  for (const char* directory : kLibraryDirectories) {
    if (!std::filesystem::exists(root / directory / "libcuda.so.1")) continue;
    for (const auto& entry : std::filesystem::directory_iterator(root / directory)) {
      const std::string name = entry.path().filename();
      const auto is_named = [&](std::string_view stem) { return name.starts_with(stem); };
      if (!entry.is_regular_file() || std::ranges::none_of(kComputeLibraries, is_named)) continue;
      const path file = std::filesystem::canonical(entry);
      const path inside = path(kLibraryDirectory) / file.filename();
      driver.files[inside] = file;
      if (file.filename() != name) driver.links[path(kLibraryDirectory) / name] = file.filename();
    }
    return;
  }
  throw Error(Code::missing_feature, fmt::format("{} has NVIDIA GPUs, but no libcuda.so.1", root.string()));
}

bool is_instance(const Device& device) {
  return std::ranges::any_of(device.nodes,
                             [](const auto& node) { return node.first.starts_with("nvidia-caps/"); });
}

}  // namespace

void find_nvidia_gpus(const std::string& root_path, Inventory& inventory) {
  const path root = root_path;
  const auto gpus = numbered(root / "dev", "nvidia");
  if (gpus.empty()) return;
  Nodes common;
  add_host_node(root, "nvidiactl", common);
  if (!std::filesystem::exists(root / "dev/nvidia-uvm"))
    throw Error(Code::missing_feature, "CUDA needs /dev/nvidia-uvm; run `nvidia-modprobe -u -c 0`");
  add_host_node(root, "nvidia-uvm", common);
  if (std::filesystem::exists(root / "dev/nvidia-uvm-tools")) add_host_node(root, "nvidia-uvm-tools", common);
  add_libraries(root, inventory.driver);
  if (const path program = root / "usr/bin/nvidia-smi"; std::filesystem::exists(program))
    inventory.driver.files["/usr/bin/nvidia-smi"] = program;
  for (const auto& [number, node] : gpus) {
    Device whole{node.filename(), common};
    add_host_node(root, whole.name, whole.nodes);
    add_instances(root, number, whole, inventory.devices);
    inventory.devices.push_back(std::move(whole));
  }
  drop_divided_gpus(inventory.devices);
}

void drop_divided_gpus(std::vector<Device>& devices) {
  std::set<std::string> divided;
  for (const Device& device : devices) {
    for (const auto& [name, number] : device.nodes) {
      if (is_instance(device) && name.starts_with("nvidia") && parse_number<unsigned>(name.substr(6)))
        divided.insert(name);
    }
  }
  std::erase_if(devices, [&](const Device& device) {
    return !is_instance(device) &&
           std::ranges::any_of(divided, [&](const std::string& name) { return device.nodes.contains(name); });
  });
}

}  // namespace dsec::gpu
