#include "gpu/inventory.h"

#include <sys/stat.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "gpu/cdi.h"
#include "gpu/nvidia.h"

namespace dsec::gpu {
namespace {

bool is_chosen(const Settings& settings, const Device& device) {
  return !settings.devices || std::ranges::count(*settings.devices, device.name) > 0;
}

// A spec lists one GPU by its index and again by its UUID.
void keep_each_once(std::vector<Device>& devices) {
  std::set<Nodes> seen;
  std::vector<Device> kept;
  for (Device& device : devices) {
    if (seen.insert(device.nodes).second) kept.push_back(std::move(device));
  }
  devices = std::move(kept);
}

}  // namespace

Mode parse_mode(std::string_view text) {
  if (text == "shared") return Mode::shared;
  if (text == "exclusive") return Mode::exclusive;
  throw Error(Code::invalid_argument, "gpu must be 'shared' or 'exclusive', not " + quote(text));
}

std::string_view name_of(Mode mode) { return mode == Mode::shared ? "shared" : "exclusive"; }

const Device* Inventory::find(std::string_view name) const {
  const auto found = std::ranges::find(devices, name, &Device::name);
  return found == devices.end() ? nullptr : &*found;
}

dev_t device_at(const std::string& host_path) {
  struct stat status{};
  check(::stat(host_path.c_str(), &status), "find " + host_path);
  if (!S_ISCHR(status.st_mode)) throw Error(Code::invalid_argument, host_path + " is not a character device");
  return status.st_rdev;
}

Inventory discover(const Settings& settings) {
  Inventory inventory = read_cdi_specs(settings.cdi_dirs);
  try {
    if (inventory.devices.empty()) find_nvidia_gpus(settings.driver_root, inventory);
  } catch (const std::exception& error) {
    inventory.devices.clear();
    inventory.problems.emplace_back(error.what());
  }
  for (const std::string& name : settings.devices.value_or(std::vector<std::string>())) {
    if (inventory.find(name) == nullptr)
      inventory.problems.push_back("gpu.devices names " + quote(name) + ", which was not found");
  }
  std::erase_if(inventory.devices, [&](const Device& device) { return !is_chosen(settings, device); });
  keep_each_once(inventory.devices);
  return inventory;
}

void add_library_path(std::map<std::string, std::string>& env) {
  std::string& path = env["LD_LIBRARY_PATH"];
  path.append(path.empty() ? "" : ":").append(kLibraryDirectory);
}

}  // namespace dsec::gpu
