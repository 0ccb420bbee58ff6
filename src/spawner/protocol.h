#pragma once

#include <cstddef>
#include <string>
#include <tuple>
#include <vector>

// The spawner is a small single-threaded process that starts containers, so that the threaded node
// never forks. The two are always of the same version, and talk in packets over kControlFd.
//
// The spawner first sends one packet: a `done` frame with a user namespace that has the sandboxes'
// id map, or a `failure` frame. Each packet from the node then holds the status socket of a new
// container, and the rest is said over that:
//
//   spawner     an empty `data` frame, with the container's pidfd
//   node        a Request with its descriptors, which it made while the container made namespaces
//   agent       `done`, once it serves
//
// A `failure` frame can take the place of either reply.
namespace dsec::spawner {

inline constexpr int kControlFd = 3;

// No process can shed a filter, so containers with nested namespaces come from a spawner of their own.
inline constexpr const char* kNestingArgument = "nesting";

inline constexpr const char* kHostname = "sandbox";

// A file that the node may put in the /dev mount, to lie over one of the kernel's.
struct StandIn {
  const char* name_in_dev;
  const char* path;
};
inline constexpr StandIn kMeminfo{"meminfo", "/proc/meminfo"};
inline constexpr StandIn kCpuinfo{"cpuinfo", "/proc/cpuinfo"};
inline constexpr StandIn kOnlineCores{"online", "/sys/devices/system/cpu/online"};

struct Request {
  bool cgroup_v1 = false;
  std::vector<std::string> pinned;  // These two as in backend::Protection.
  std::vector<std::string> read_only;
  bool nests = false;

  auto fields() { return std::tie(cgroup_v1, pinned, read_only, nests); }
};
inline constexpr size_t kMaxRequestBytes = size_t{64} << 10;

// A request's descriptors: two detached mounts, the listener, and those from wire::kSpoolFd on.
enum RequestFd : size_t { kRootMount, kDevMount, kListener, kAgentsOwn };

}  // namespace dsec::spawner
