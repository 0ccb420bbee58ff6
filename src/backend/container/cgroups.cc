#include "backend/container/cgroups.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <csignal>
#include <thread>

#include "backend/container/host_memory.h"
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

void Cgroups::make(const std::string& id) const {
  for (const Root& root : roots_) {
    // Controllers of v1 can share a hierarchy.
    if (::mkdirat(root.dir.get(), id.c_str(), 0755) == 0 || errno == EEXIST) continue;
    if (errno == ENOSPC) throw Error(Code::overloaded, "the host allows no more cgroups");
    throw system_error("make a cgroup");
  }
}

void Cgroups::set_limits(const std::string& id, const Limits& limits) const {
  write_control_at(root(kPids), id + "/pids.max", std::to_string(limits.processes));
  memory(id).set_limit(limits.memory_bytes);
  if (limits.cpu_cores) limit_cpu(id, *limits.cpu_cores);
  set_class(id, limits.cpu_class);
}

std::vector<Fd> Cgroups::open_entrances(const std::string& id) const {
  std::vector<Fd> fds;
  fds.reserve(roots_.size());
  for (const Root& root : roots_)
    fds.push_back(open_at(root.dir.get(), id + (v1_ ? "/tasks" : "/cgroup.procs"), O_WRONLY));
  return fds;
}

std::vector<pid_t> Cgroups::members(const std::string& id) const { return cgroup_members(root(kPids), id); }

void Cgroups::remove_all(std::string_view prefix) const {
  for (const Root& root : roots_) {
    for (const std::string& name : names_in(root.dir.get())) {
      if (name.starts_with(prefix)) remove_group(root.dir.get(), name);
    }
  }
}

std::vector<Fd> Cgroups::create(const std::string& id, const Limits& limits) const {
  make(id);
  set_limits(id, limits);
  give_to_agents(root(kPids), id);

  std::vector<Fd> fds;
  fds.push_back(open_at(root(kPids), id, O_PATH | O_DIRECTORY));
  fds.push_back(open_at(root(kMemory), id, O_PATH | O_DIRECTORY));
  if (v1_) {
    fds.push_back(open_at(root(kMemory), id + "/tasks", O_WRONLY));
    fds.push_back(open_at(root(kCpu), id + "/tasks", O_WRONLY));
    fds.push_back(open_at(root(kCpuTime), id + "/tasks", O_WRONLY));
  }
  return fds;
}

void Cgroups::limit_cpu(const std::string& id, double cores) const {
  try {
    write_control_at(root(kCpu), id + (v1_ ? "/cpu.cfs_quota_us" : "/cpu.max"), cpu_quota_us(cores));
  } catch (const Error& error) {
    // v1 refuses a quota above an ancestor's, which then is the tighter limit anyway.
    if (!v1_ || error.os_error() != EINVAL) throw;
  }
}

void Cgroups::set_class(const std::string& id, CpuClass cpu_class) const {
  if (cpu_class == CpuClass::best_effort) write_control_at(root(kCpu), id + "/cpu.idle", "1");
  // Ten times the default, and on v2 a tenth of what the agents have together.
  if (cpu_class == CpuClass::latency_sensitive) {
    write_control_at(root(kCpu), id + (v1_ ? "/cpu.shares" : "/cpu.weight"), v1_ ? "10240" : "1000");
  }
}

void Cgroups::stop_yielding(const std::string& id) const {
  try {
    write_control_at(root(kCpu), id + "/cpu.idle", "0");
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it is only slower then.
  }
}

std::optional<double> Cgroups::cpu_seconds(const std::string& id) const {
  if (!v1_) return static_cast<double>(read_number_at(root(kCpu), id + "/cpu.stat", "usage_usec")) / 1e6;
  if (!exists_at(root(kCpuTime), id + "/cpuacct.usage")) return std::nullopt;
  return static_cast<double>(read_number_at(root(kCpuTime), id + "/cpuacct.usage")) / 1e9;
}

uint64_t Cgroups::processes(const std::string& id) const {
  return read_number_at(root(kPids), id + "/pids.current");
}

HostMemory Cgroups::host_memory() const {
  std::unique_lock lock(placing_);
  const std::string path = roots_[kMemory].path;
  lock.unlock();
  return measure_host_memory(path, v1_);
}

MemoryGroup Cgroups::memory(const std::string& id) const {
  return {open_at(root(kMemory), id, O_PATH | O_DIRECTORY), v1_};
}

Usage Cgroups::usage(const std::string& id) const {
  const MemoryGroup group = memory(id);
  return {.memory_bytes = group.bytes(),
          .peak_memory_bytes = group.peak_bytes(),
          .processes = processes(id),
          .swap_bytes = group.swapped_bytes(),
          .cpu_seconds = cpu_seconds(id)};
}

// A refused fork is counted in the command's own group, which goes with the command.
bool Cgroups::has_reached_process_limit(const std::string& id) const {
  return exists_at(root(kPids), id + "/pids.peak") &&
         read_number_at(root(kPids), id + "/pids.peak") >= read_number_at(root(kPids), id + "/pids.max");
}

std::vector<pid_t> Cgroups::commands(const std::string& id) const {
  std::vector<pid_t> all;
  const Fd sandbox = open_at(root(kPids), id, O_PATH | O_DIRECTORY);
  for (const std::string& group : subgroups_of(sandbox.get())) {
    try {
      std::ranges::copy(cgroup_members(sandbox.get(), group), std::back_inserter(all));
    } catch (const Error& error) {
      if (error.os_error() != ENOENT && error.os_error() != ENODEV) throw;  // The agent has just removed it.
    }
  }
  return all;
}

void Cgroups::kill_commands(const std::string& id) const {
  for (const pid_t pid : commands(id)) ::kill(pid, SIGKILL);
}

void Cgroups::freeze(const std::string& id) const {
  v1_ ? freezer_.freeze(id, [&] { return commands(id); })
      : write_control_at(root(kPids), id + "/cgroup.freeze", "1");
  memory(id).limit_swap(UINT64_MAX);
}

// A process stops only as it leaves the kernel, so a write in progress ends first.
void Cgroups::await_stillness(const std::string& id) const {
  using namespace std::chrono_literals;
  const auto deadline = std::chrono::steady_clock::now() + 60s;
  for (auto pause = 50us;
       !(v1_ ? freezer_.is_still(id) : read_number_at(root(kPids), id + "/cgroup.events", "frozen") != 0);
       pause = std::min<std::chrono::microseconds>(2 * pause, 50ms)) {
    if (std::chrono::steady_clock::now() > deadline)
      throw Error(Code::deadline_exceeded, "the sandbox's processes did not come to a stand in 60 s");
    std::this_thread::sleep_for(pause);
  }
}

void Cgroups::thaw(const std::string& id) const {
  if (v1_) return freezer_.thaw(id);
  memory(id).limit_swap(0);
  write_control_at(root(kPids), id + "/cgroup.freeze", "0");
}

bool Cgroups::is_frozen(const std::string& id) const {
  if (v1_) return freezer_.is_frozen(id);
  return exists_at(root(kPids), id) && read_number_at(root(kPids), id + "/cgroup.freeze") != 0;
}

void Cgroups::remove(const std::string& id) const {
  if (v1_) freezer_.remove(id);
  for (const Root& root : roots_) remove_group(root.dir.get(), id);
}

}  // namespace dsec::backend
