#include "agent/command_groups.h"

#include <fcntl.h>
#include <linux/sched.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "base/process.h"
#include "wire/agent_start.h"

namespace dsec::agent {
namespace {

constexpr size_t kKeptFree = 2;
constexpr int kParent = wire::kCommandGroupsFd;

bool remove_group(const std::string& group) { return ::unlinkat(kParent, group.c_str(), AT_REMOVEDIR) == 0; }

}  // namespace

std::string CommandGroups::acquire() {
  if (!free_.empty()) {
    std::string group = std::move(free_.back());
    free_.pop_back();
    return group;
  }
  std::erase_if(occupied_, remove_group);  // The kernel refuses while a process is left.
  std::string group = "command-" + std::to_string(++made_);
  if (::mkdirat(kParent, group.c_str(), 0755) < 0) throw system_error("make a cgroup for the command");
  return group;
}

bool CommandGroups::release(const std::string& group) {
  try {
    if (free_.size() < kKeptFree && is_empty(group)) {
      free_.push_back(group);
      return true;
    }
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): keeping it was only to save time.
  }
  return discard(group);
}

bool CommandGroups::discard(const std::string& group) {
  if (remove_group(group)) return true;
  occupied_.push_back(group);
  return false;
}

bool CommandGroups::purge(const std::string& group) {
  if (std::ranges::count(occupied_, group) == 0) return true;
  kill(group);
  if (!is_empty(group)) return false;
  if (remove_group(group)) std::erase(occupied_, group);
  return true;
}

bool CommandGroups::purge_all() {
  const std::vector<std::string> groups = occupied_;
  return std::ranges::count_if(groups, [this](const std::string& group) { return !purge(group); }) == 0;
}

std::vector<pid_t> CommandGroups::members(const std::string& group) const {
  return cgroup_members(kParent, group);
}

CommandGroups::Forked CommandGroups::fork_into(const std::string& group) const {
  if (!v1_) {
    // Moving a process on v2 takes a lock of the whole host, and waits for an RCU grace period.
    const Fd directory = open_at(kParent, group, O_PATH | O_DIRECTORY);
    const pid_t pid = fork_with(CLONE_INTO_CGROUP, nullptr, directory.get());
    if (pid >= 0) return {pid, true};
  }
  return {check(fork_with(0), "start a process"), false};
}

void CommandGroups::join(const std::string& group) const {
  if (!v1_) return write_control_at(kParent, group + "/cgroup.procs", "0");
  // Writing 0 to `tasks` moves the calling thread alone, which spares that lock.
  write_control_at(kParent, group + "/tasks", "0");
  write_all(wire::kCpuTasksFd, "0");
  write_all(wire::kCpuTimeTasksFd, "0");
  write_all(wire::kMemoryTasksFd, "0");
}

void CommandGroups::enlist(const std::string& group, pid_t pid) const {
  try {
    write_control_at(kParent, group + "/cgroup.procs", std::to_string(pid));
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it has joined and changed its user, or ended.
  }
}

void CommandGroups::kill(const std::string& group) const {
  if (!v1_) return write_control_at(kParent, group + "/cgroup.kill", "1");
  // With no more forks the list only shrinks. Only this process reaps orphans, and a pid that a
  // dying parent frees is not given out again until the namespace's numbers wrap around.
  write_control_at(kParent, group + "/pids.max", "0");
  kill_cgroup_members(kParent, group);
}

bool CommandGroups::is_empty(const std::string& group) const {
  return (v1_ ? read_number_at(kParent, group + "/pids.current")
              : read_number_at(kParent, group + "/cgroup.events", "populated")) == 0;
}

}  // namespace dsec::agent
