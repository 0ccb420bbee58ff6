#include "backend/container/cgroups.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <chrono>
#include <cmath>
#include <thread>

#include "base/accounts.h"
#include "base/error.h"
#include "base/files.h"
#include "base/process.h"

namespace dsec::backend {
namespace {

using namespace std::chrono_literals;

constexpr int64_t kCpuPeriodUs = 100'000;  // The kernel's default.

std::string cpu_quota_us(double cores) { return std::to_string(std::llround(cores * kCpuPeriodUs)); }

void give_to_agents(int dir, const std::string& path) {
  check(::fchownat(dir, path.c_str(), kFirstHostId, kFirstHostId, 0), "hand over a cgroup");
}

// The files for swap exist only where the kernel accounts for it.
bool write_if_present(int dir, const std::string& path, std::string_view value) {
  try {
    write_control_at(dir, path, value);
    return true;
  } catch (const Error& error) {
    if (error.os_error() != ENOENT) throw;
    return false;
  }
}

// The kernel's own files have a dot in their names, but for a few on v1.
std::vector<std::string> subgroups_of(int group) {
  std::vector<std::string> names = names_in(group);
  std::erase_if(names, [&](const std::string& name) {
    return name.find('.') != std::string::npos || !exists_at(group, name + "/");
  });
  return names;
}

void remove_group(int dir, const std::string& name) {
  // A process leaves its cgroup a moment after its parent hears of its end.
  for (auto waited = 0ms; ::unlinkat(dir, name.c_str(), AT_REMOVEDIR) < 0 && errno != ENOENT; waited += 1ms) {
    if (errno != EBUSY || waited > 2s) throw system_error("remove the cgroup " + name);
    if (waited > 0ms) std::this_thread::sleep_for(1ms);
    const Fd group = open_at(dir, name, O_PATH | O_DIRECTORY);
    for (const std::string& child : subgroups_of(group.get()))
      ::unlinkat(group.get(), child.c_str(), AT_REMOVEDIR);
  }
}

void remove_root_if_unused(const std::string& path, int dir) {
  for (const std::string& name : subgroups_of(dir)) {
    if (name != kAgentsGroup) return;
  }
  remove_group(dir, kAgentsGroup);
  if (!is_scope(path)) ::rmdir(path.c_str());
  for (auto waited = 0ms; is_scope(path) && waited < 5s && exists_at(AT_FDCWD, path); waited += 5ms) {
    std::this_thread::sleep_for(5ms);
  }
}

}  // namespace

Cgroups::Cgroups(CgroupPlace place) : place_(std::move(place)), v1_(cgroup_version() == 1) {}

Cgroups::~Cgroups() {
  for (const Root& root : roots_) {
    try {
      remove_root_if_unused(root.path, root.dir.get());
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it has gone already, or the next start uses it.
    }
  }
}

void Cgroups::place_helper(pid_t pid) {
  const std::lock_guard lock(placing_);
  const std::vector<std::string> paths = make_cgroup_roots(place_, pid);
  for (size_t index = 0; index < paths.size(); ++index) {
    Fd dir = open_at(AT_FDCWD, paths[index], O_PATH | O_DIRECTORY);
    if (index == roots_.size()) {
      roots_.push_back({paths[index], std::move(dir)});
      continue;
    }
    // The root may be a new one. It takes the old one's number, which other threads are using.
    check(::dup3(dir.get(), roots_[index].dir.get(), O_CLOEXEC), "open the node's cgroup");
    roots_[index].path = paths[index];
  }
  const Fd agents = ensure_directory_at(root(kPids), kAgentsGroup, 0755);
  write_control_at(agents.get(), "cgroup.procs", std::to_string(pid));
  if (v1_) return;
  // All the agents share one group, beside thousands of sandboxes of weight 100.
  write_control_at(agents.get(), "cpu.weight", "10000");
  // To start a process in another cgroup takes the right to write here, in their common ancestor.
  give_to_agents(root(kPids), "cgroup.procs");
}

std::vector<Fd> Cgroups::create(const std::string& id, const Limits& limits) const {
  for (const Root& root : roots_) {
    // Controllers of v1 can share a hierarchy.
    if (::mkdirat(root.dir.get(), id.c_str(), 0755) == 0 || errno == EEXIST) continue;
    if (errno == ENOSPC) throw Error(Code::overloaded, "the host allows no more cgroups");
    throw system_error("make a cgroup");
  }
  write_control_at(root(kPids), id + "/pids.max", std::to_string(limits.processes));
  v1_ ? limit_v1(id, limits) : limit_v2(id, limits);
  give_to_agents(root(kPids), id);

  std::vector<Fd> fds;
  fds.push_back(open_at(root(kPids), id, O_PATH | O_DIRECTORY));
  fds.push_back(open_at(root(kMemory), id, O_PATH | O_DIRECTORY));
  if (v1_) {
    fds.push_back(open_at(root(kMemory), id + "/tasks", O_WRONLY));
    fds.push_back(open_at(root(kCpu), id + "/tasks", O_WRONLY));
  }
  return fds;
}

void Cgroups::limit_v1(const std::string& id, const Limits& limits) const {
  write_control_at(root(kMemory), id + "/memory.limit_in_bytes", std::to_string(limits.memory_bytes));
  if (!write_if_present(root(kMemory), id + "/memory.memsw.limit_in_bytes",
                        std::to_string(limits.memory_bytes))) {
    write_control_at(root(kMemory), id + "/memory.swappiness", "0");
  }
  if (!limits.cpu_cores) return;
  try {
    write_control_at(root(kCpu), id + "/cpu.cfs_quota_us", cpu_quota_us(*limits.cpu_cores));
  } catch (const Error& error) {
    // v1 refuses a quota above an ancestor's, which then is the tighter limit anyway.
    if (error.os_error() != EINVAL) throw;
  }
}

void Cgroups::limit_v2(const std::string& id, const Limits& limits) const {
  write_control_at(root(kMemory), id + "/memory.max", std::to_string(limits.memory_bytes));
  write_if_present(root(kMemory), id + "/memory.swap.max", "0");
  if (limits.cpu_cores) write_control_at(root(kCpu), id + "/cpu.max", cpu_quota_us(*limits.cpu_cores));
}

Usage Cgroups::usage(const std::string& id) const {
  return {
      .memory_bytes =
          read_number_at(root(kMemory), id + (v1_ ? "/memory.usage_in_bytes" : "/memory.current")),
      .peak_memory_bytes =
          read_number_at(root(kMemory), id + (v1_ ? "/memory.max_usage_in_bytes" : "/memory.peak")),
      .processes = read_number_at(root(kPids), id + "/pids.current"),
  };
}

void Cgroups::kill_commands(const std::string& id) const {
  for (const std::string& group : subgroups_of(open_at(root(kPids), id, O_PATH | O_DIRECTORY).get())) {
    kill_cgroup_members(root(kPids), id + "/" + group);
  }
}

void Cgroups::remove(const std::string& id) const {
  for (const Root& root : roots_) remove_group(root.dir.get(), id);
}

}  // namespace dsec::backend
