#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

// The host's GPUs, and what a sandbox needs in order to use one.
namespace dsec::gpu {

enum class Mode { shared, exclusive };

Mode parse_mode(std::string_view text);  // Throws Code::invalid_argument.
std::string_view name_of(Mode mode);

struct Settings {
  std::vector<std::string> cdi_dirs = {"/etc/cdi", "/var/run/cdi"};  // A later one's devices win.
  std::string driver_root = "/";                                     // Where to look if those have no GPU.
  std::optional<std::vector<std::string>> devices;                   // The names of those to use.
  uint64_t sharers = 8;                                              // Of one device.

  bool operator==(const Settings&) const = default;
};

using Nodes = std::map<std::string, dev_t>;  // Character devices, by their paths below /dev.

// A whole GPU or a MIG instance.
struct Device {
  std::string name;
  Nodes nodes;  // Those that all devices need too.
  std::map<std::string, std::string> env;
};

struct Driver {
  std::map<std::string, std::string> files;  // From the path inside to that on the host.
  std::map<std::string, std::string> links;  // From the path inside to the link's text.
};

struct Inventory {
  std::vector<Device> devices;
  Driver driver;
  std::vector<std::string> problems;  // What was passed over, and why.

  const Device* find(std::string_view name) const;
};

// Opens no device, and never throws for what it finds.
Inventory discover(const Settings& settings);

// Throws unless a character device is there.
dev_t device_at(const std::string& host_path);

// Inside a sandbox, this has a link to each of the driver's libraries.
inline constexpr std::string_view kLibraryDirectory = "/usr/lib/dsec-gpu";

// Lets programs find the driver's libraries, which the image's ld.so.cache doesn't know.
void add_library_path(std::map<std::string, std::string>& env);

}  // namespace dsec::gpu
