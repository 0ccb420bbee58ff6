#include "daemon/kernel_limits.h"

#include <fcntl.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <bit>

#include "base/error.h"
#include "base/files.h"

namespace dsec::daemon {
namespace {

// What a busy sandbox takes: it runs one command, for one client, and holds one terminal.
constexpr uint64_t kPipePages = 4 * 16;  // The kernel charges each pipe 16 pages, even when it is empty.
constexpr uint64_t kTasks = 16;
constexpr uint64_t kOpenFiles = 64;
constexpr uint64_t kNodeDescriptors = 3;  // The sandbox's, the client's and the call's.

// Left for the host and the node itself.
constexpr uint64_t kSpareTasks = 1024;
constexpr uint64_t kSpareDescriptors = 256;

constexpr auto kNamespaces = std::to_array({"mnt", "pid", "net", "ipc", "uts", "cgroup"});

// Null where this kernel, or this container, doesn't show it.
std::optional<uint64_t> read_sysctl(std::string key) {
  std::ranges::replace(key, '.', '/');
  if (!exists_at(AT_FDCWD, "/proc/sys/" + key)) return std::nullopt;
  return read_number_at(AT_FDCWD, "/proc/sys/" + key);
}

std::string show_sysctl(const std::string& key) {
  const std::optional<uint64_t> value = read_sysctl(key);
  return value ? fmt::format("{} is {}", key, *value) : key + " is absent";
}

struct Demand {
  uint64_t each = 1;
  uint64_t spare = 0;
};

Finding weigh(const char* name, std::string_view setting, uint64_t value, Demand demand, uint64_t wanted,
              const std::function<std::string(uint64_t value)>& raise_to) {
  const uint64_t sandboxes = (value - std::min(value, demand.spare)) / demand.each;
  return {name, true, fmt::format("{} is {}: enough for {} sandboxes", setting, value, sandboxes),
          sandboxes < wanted ? raise_to(std::bit_ceil(wanted * demand.each + demand.spare)) : "", sandboxes};
}

Finding weigh_sysctl(const char* name, const char* key, Demand demand, uint64_t wanted) {
  const std::optional<uint64_t> value = read_sysctl(key);
  if (!value) return {name, true, show_sysctl(key)};
  if (*value >= INT64_MAX) return {name, true, fmt::format("{} sets no limit", key)};
  return weigh(name, key, *value, demand, wanted, [&](uint64_t more) { return sysctl_command(key, more); });
}

// The kernel counts these by host user, and root is the same one in every sandbox.
Finding weigh_pipes(const char* name, const char* key, const char* past_it, uint64_t wanted) {
  if (read_sysctl(key) == 0) return {name, true, fmt::format("{} is 0: no limit", key)};
  Finding finding = weigh_sysctl(name, key, {kPipePages}, wanted);
  if (finding.is_warning()) finding.detail += fmt::format("; past that, {}", past_it);
  return finding;
}

// The reserve is for the host's own /dev/pts, and the kernel stops one short of the rest.
Finding weigh_terminals(uint64_t wanted) {
  const uint64_t reserve = read_sysctl("kernel.pty.reserve").value_or(0);
  return weigh_sysctl("ptys", "kernel.pty.max", {.spare = reserve + 1}, wanted);
}

Finding weigh_descriptors(uint64_t wanted) {
  rlimit files{};
  check(::getrlimit(RLIMIT_NOFILE, &files), "read the limit on open files");
  return weigh("descriptors", "ulimit -Hn", files.rlim_max, {kNodeDescriptors, kSpareDescriptors}, wanted,
               [](uint64_t more) {
                 return fmt::format(
                     "ulimit -Hn {0} && echo 'root hard nofile {0}' > /etc/security/limits.d/dsec.conf"
                     "  # A service has LimitNOFILE instead",
                     more);
               });
}

// These are charged to the creator of a user namespace, and each sandbox has its own. So only zero binds.
Finding check_namespace_counts() {
  for (const char* kind : kNamespaces) {
    const std::string key = fmt::format("user.max_{}_namespaces", kind);
    if (read_sysctl(key) == 0) return {"namespaces", false, key + " is 0", sysctl_command(key, 65536)};
  }
  return {"namespaces", true, "user.max_*_namespaces count for each sandbox alone"};
}

}  // namespace

std::vector<Finding> weigh_kernel_limits(uint64_t wanted) {
  return {
      weigh_pipes("pipe buffers", "fs.pipe-user-pages-soft", "new pipes hold only two pages", wanted),
      weigh_pipes("pipes", "fs.pipe-user-pages-hard", "commands can't start", wanted),
      weigh_terminals(wanted),
      weigh_sysctl("pids", "kernel.pid_max", {kTasks, kSpareTasks}, wanted),
      weigh_sysctl("threads", "kernel.threads-max", {kTasks, kSpareTasks}, wanted),
      weigh_sysctl("open files", "fs.file-max", {kOpenFiles}, wanted),
      weigh_descriptors(wanted),
      weigh_sysctl("backlog", "net.core.somaxconn", {}, wanted),
      // runc makes a keyring for each container, and so meets this limit.
      {"keys", true,
       show_sysctl("kernel.keys.maxkeys") + ": no bound, since a sandbox gets and makes no key"},
      {"inotify", true, show_sysctl("fs.inotify.max_user_instances") + ", for each sandbox alone"},
      check_namespace_counts(),
  };
}

Finding weigh_cgroup_tasks(const std::filesystem::path& cgroup, uint64_t wanted) {
  std::optional<uint64_t> lowest;
  std::filesystem::path place;
  for (auto path = cgroup; path.has_relative_path(); path = path.parent_path()) {
    const std::string file = path / "pids.max";
    if (!exists_at(AT_FDCWD, file) || read_file_at(AT_FDCWD, file).starts_with("max")) continue;
    if (const uint64_t most = read_number_at(AT_FDCWD, file); !lowest || most < *lowest) {
      lowest = most;
      place = path;
    }
  }
  if (!lowest) return {"cgroup tasks", true, "no cgroup above the sandboxes has a pids.max"};
  return weigh("cgroup tasks", (place / "pids.max").string(), *lowest, {kTasks}, wanted, [&](uint64_t more) {
    // systemd would undo a write to the file.
    if (std::ranges::count(std::array{".slice", ".service", ".scope"}, place.extension()) > 0) {
      return fmt::format("systemctl set-property '{}' TasksMax={}", place.filename().string(), more);
    }
    return fmt::format("echo {} > '{}/pids.max'  # A container has --pids-limit instead", more,
                       place.string());
  });
}

// The kernel makes a loop device when asked, but only devtmpfs then shows it.
Finding weigh_loop_devices() {
  constexpr size_t kEnough = 1024;
  if (read_file_at(AT_FDCWD, "/proc/self/mounts").find(" /dev devtmpfs ") != std::string::npos) {
    return {"loop devices", true, "made as they are needed"};
  }
  size_t count = 0;
  while (exists_at(AT_FDCWD, fmt::format("/dev/loop{}", count))) ++count;
  const std::string make_more = fmt::format(
      "for n in $(seq {} {}); do mknod -m 660 /dev/loop$n b 7 $n; done  # At each start of the container",
      count, kEnough - 1);
  return {"loop devices", true, fmt::format("/dev has {}: enough for {} layers", count, count / 2),
          count < kEnough ? make_more : ""};
}

}  // namespace dsec::daemon
