#include "gpu/cdi.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/sysmacros.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>
#include <filesystem>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "base/units.h"
#include "gpu/nvidia.h"
#include "tree/path.h"

namespace dsec::gpu {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kMostSpecBytes = 4 * kMiB;

struct Edits {
  Device device;
  Driver driver;
};

std::string text_at(const YAML::Node& object, const char* key) {
  if (!object.IsMap() || !object[key] || !object[key].IsScalar())
    throw Error(Code::invalid_argument, fmt::format("line {} lacks `{}`", object.Mark().line + 1, key));
  return object[key].Scalar();
}

std::string path_inside(const std::string& text) { return "/" + tree::normal_path(text); }

void add_node(const YAML::Node& node, Nodes& nodes) {
  const std::string path = path_inside(text_at(node, "path"));
  if (!path.starts_with("/dev/") || node["type"].as<std::string>("c") != "c")
    throw Error(Code::invalid_argument, quote(path) + " is not a character device below /dev");
  // Some majors change with each boot, so the host is asked first.
  const auto host_path = node["hostPath"].as<std::string>(path);
  nodes[path.substr(5)] = node["major"] && !fs::exists(host_path)
                              ? makedev(node["major"].as<unsigned>(), node["minor"].as<unsigned>(0))
                              : device_at(host_path);
}

// A socket would lead to a service of the host.
void add_mount(const YAML::Node& mount, Driver& driver) {
  const std::string source = text_at(mount, "hostPath");
  const std::string path = path_inside(text_at(mount, "containerPath"));
  if (fs::is_regular_file(source) || fs::is_directory(source)) {
    driver.files[path] = source;
  } else if (!fs::exists(source) && source.find(".so") != std::string::npos) {
    throw Error(Code::invalid_argument, source + " is missing; generate the spec again for this driver");
  }
}

// As in `nvidia-cdi-hook create-symlinks --link TEXT::PATH`.
void add_links(const YAML::Node& hook, Driver& driver) {
  const auto words = hook["args"].as<std::vector<std::string>>(std::vector<std::string>());
  if (std::ranges::count(words, "create-symlinks") == 0) return;
  for (const std::string& word : words) {
    if (const size_t colons = word.find("::"); colons != std::string::npos)
      driver.links[path_inside(word.substr(colons + 2))] = word.substr(0, colons);
  }
}

void apply(const YAML::Node& written, Edits& edits) {
  if (!written || written.IsNull()) return;
  for (const YAML::Node& variable : written["env"]) {
    const auto pair = variable.as<std::string>();
    const size_t equals = pair.find('=');
    if (equals == 0 || equals == std::string::npos)
      throw Error(Code::invalid_argument, quote(pair) + " is not NAME=VALUE");
    edits.device.env[pair.substr(0, equals)] = pair.substr(equals + 1);
  }
  for (const YAML::Node& node : written["deviceNodes"]) add_node(node, edits.device.nodes);
  for (const YAML::Node& mount : written["mounts"]) add_mount(mount, edits.driver);
  for (const YAML::Node& hook : written["hooks"]) add_links(hook, edits.driver);
}

void add_device(Edits edits, Inventory& inventory) {
  std::erase_if(inventory.devices, [&](const Device& other) { return other.name == edits.device.name; });
  inventory.devices.push_back(std::move(edits.device));
  inventory.driver.files.merge(edits.driver.files);
  inventory.driver.links.merge(edits.driver.links);
}

void read_spec(const std::string& file, Inventory& inventory) {
  if (fs::file_size(file) > kMostSpecBytes) throw Error(Code::limit_exceeded, "a spec holds at most 4 MiB");
  const YAML::Node spec = YAML::Load(read_file_at(AT_FDCWD, file));  // JSON is YAML too.
  const std::string kind = text_at(spec, "kind");
  if (!kind.ends_with("/gpu")) return;
  Edits common;
  apply(spec["containerEdits"], common);
  for (const YAML::Node& device : spec["devices"]) {
    const std::string name = text_at(device, "name");
    if (name == "all") continue;
    Edits edits = common;
    edits.device.name = kind + "=" + name;
    try {
      apply(device["containerEdits"], edits);
      if (edits.device.nodes == common.device.nodes)
        throw Error(Code::invalid_argument, "it has no device node of its own");
      add_device(std::move(edits), inventory);
    } catch (const std::exception& error) {
      inventory.problems.push_back(fmt::format("{}: device {}: {}", file, quote(name), error.what()));
    }
  }
}

std::set<std::string> specs_in(const std::string& directory) {
  std::set<std::string> files;
  std::error_code missing;
  for (const auto& entry : fs::directory_iterator(directory, missing)) {
    const std::string kind = boost::algorithm::to_lower_copy(entry.path().extension().string());
    if (kind == ".json" || kind == ".yaml" || kind == ".yml") files.insert(entry.path());
  }
  return files;
}

}  // namespace

Inventory read_cdi_specs(const std::vector<std::string>& directories) {
  Inventory inventory;
  for (const std::string& directory : directories) {
    for (const std::string& file : specs_in(directory)) {
      try {
        read_spec(file, inventory);
      } catch (const std::exception& error) {
        inventory.problems.push_back(file + ": " + error.what());
      }
    }
  }
  drop_divided_gpus(inventory.devices);
  return inventory;
}

}  // namespace dsec::gpu
