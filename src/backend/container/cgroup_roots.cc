#include "backend/container/cgroup_roots.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/statfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <thread>

#include "backend/container/systemd_scope.h"
#include "base/error.h"
#include "base/files.h"
#include "base/text.h"

namespace dsec::backend {
namespace {

using namespace std::chrono_literals;

constexpr const char* kMountPoint = "/sys/fs/cgroup";
constexpr const char* kUnifiedLink = "unified";
constexpr const char* kFreezer = "freezer";
constexpr const char* kScopeSuffix = ".scope";
constexpr auto kControllers = std::to_array<const char*>({"memory", "cpu", "pids"});

std::string hierarchy_v1(const std::string& controller) {
  return std::string(kMountPoint) + "/" + controller;
}

// A container without a cgroup namespace is told the host's path, but sees only its own part.
std::string own_cgroup_v1(const std::string& controller) {
  const std::string memberships = read_file_at(AT_FDCWD, "/proc/self/cgroup");
  for (const std::string_view line : split(memberships, '\n')) {
    const auto fields = split(line, ':');
    if (fields.size() < 3 || std::ranges::count(split(fields[1], ','), controller) == 0) continue;
    std::string path = hierarchy_v1(controller).append(fields[2].begin(), line.end());
    if (exists_at(AT_FDCWD, path)) return path;
  }
  return hierarchy_v1(controller);
}

void enable_controllers(const std::string& path) {
  write_control_at(AT_FDCWD, path + "/cgroup.subtree_control", "+memory +cpu +pids");
}

// The top of a container's hierarchy is an ordinary cgroup of the host, with the container's
// processes in it. As Docker in Docker does, move them one level down.
void vacate_top() {
  const Fd leaf = ensure_directory_at(AT_FDCWD, std::string(kMountPoint) + "/init", 0755);
  const std::string members = read_file_at(leaf.get(), "../cgroup.procs");
  for (const std::string_view pid : split(members, '\n')) {
    try {
      if (!pid.empty()) write_control_at(leaf.get(), "cgroup.procs", pid);
    } catch (const Error& error) {
      if (error.os_error() != ESRCH) throw;
    }
  }
}

// A group has only the controllers that its parent passes on, and systemd's top often keeps `cpu` back.
void prepare_parent_v2(const std::string& path) {
  try {
    enable_controllers(path);
  } catch (const Error& error) {
    if (error.os_error() == ENOENT && path != kMountPoint && exists_at(AT_FDCWD, path)) {
      prepare_parent_v2((std::filesystem::path(path) / "..").lexically_normal().parent_path());
      return enable_controllers(path);
    }
    if (error.os_error() != EBUSY || path != kMountPoint) throw;
    vacate_top();
    enable_controllers(path);
  }
}

// Empty unless that cgroup still exists.
std::string remembered_root(const CgroupPlace& place, const std::string& link) {
  if (!exists_at(place.links.get(), link)) return "";
  return std::filesystem::read_symlink(path_of_fd(place.links.get()) + "/" + link);
}

std::string remember_root(const CgroupPlace& place, const std::string& link, std::string path) {
  if (remembered_root(place, link) == path) return path;
  ::unlinkat(place.links.get(), link.c_str(), 0);
  check(::symlinkat(path.c_str(), place.links.get(), link.c_str()), "remember the cgroup");
  return path;
}

std::string make_root(const CgroupPlace& place, const std::string& link, const std::string& parent) {
  std::string path = remembered_root(place, link);
  if (path.empty()) path = remember_root(place, link, parent + "/" + place.name);
  ensure_directory_at(AT_FDCWD, path, 0755);
  return path;
}

// Most hosts mount cpuacct together with cpu, and there a second root would take processes out of the first.
std::string make_cpu_time_root(const CgroupPlace& place, const std::string& cpu_root) {
  const bool is_apart = !exists_at(AT_FDCWD, cpu_root + "/cpuacct.usage") &&
                        exists_at(AT_FDCWD, hierarchy_v1("cpuacct") + "/tasks");
  return is_apart ? make_root(place, "cpuacct", own_cgroup_v1("cpuacct")) : cpu_root;
}

// Sandboxes can't be moved, so the place that they are in beats the settings.
bool belongs_in_scope(const CgroupPlace& place, bool v2) {
  const std::string root = remembered_root(place, v2 ? kUnifiedLink : kControllers[0]);
  return (root.empty() ? place.parent.empty() : is_scope(root)) && host_runs_systemd();
}

std::vector<std::string> make_scope(const CgroupPlace& place, bool v2, pid_t spawner) {
  const std::string scope = join_scope(place.name + kScopeSuffix, spawner, [&](const std::string& path) {
    if (!v2) return std::string();
    std::string subgroup = std::string("/") + kAgentsGroup;
    ensure_directory_at(AT_FDCWD, kMountPoint + path + subgroup, 0755);
    return subgroup;
  });
  std::vector<std::string> roots;
  if (v2) {
    enable_controllers(roots.emplace_back(remember_root(place, kUnifiedLink, kMountPoint + scope)));
    return roots;
  }
  for (const std::string controller : kControllers) {
    roots.push_back(remember_root(place, controller, hierarchy_v1(controller) + scope));
  }
  roots.push_back(make_cpu_time_root(place, roots[1]));
  return roots;
}

}  // namespace

int cgroup_version() {
  struct statfs system{};
  const bool v2 = ::statfs(kMountPoint, &system) == 0 && system.f_type == CGROUP2_SUPER_MAGIC;
  std::string offered = v2 ? read_file_at(AT_FDCWD, std::string(kMountPoint) + "/cgroup.controllers") : "";
  std::erase(offered, '\n');
  for (const std::string controller : kControllers) {
    const bool present = v2 ? std::ranges::count(split(offered, ' '), controller) > 0
                            : exists_at(AT_FDCWD, hierarchy_v1(controller) + "/tasks");
    if (!present) throw Error(Code::missing_feature, "no " + controller + " controller under " + kMountPoint);
  }
  return v2 ? 2 : 1;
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

std::string make_freezer_root(const CgroupPlace& place) {
  if (!exists_at(AT_FDCWD, hierarchy_v1(kFreezer) + "/tasks")) {
    throw Error(Code::missing_feature,
                std::string("a pause needs the freezer controller under ") + kMountPoint);
  }
  return make_root(place, kFreezer, own_cgroup_v1(kFreezer));
}

std::string find_freezer_root(const CgroupPlace& place) { return remembered_root(place, kFreezer); }

bool is_scope(const std::string& root) { return root.ends_with(kScopeSuffix); }

std::vector<std::string> make_cgroup_roots(const CgroupPlace& place, pid_t spawner) {
  const bool v2 = cgroup_version() == 2;
  std::vector<std::string> roots;
  try {
    if (belongs_in_scope(place, v2)) return make_scope(place, v2, spawner);
    if (v2) {
      prepare_parent_v2(kMountPoint + place.parent);
      enable_controllers(roots.emplace_back(make_root(place, kUnifiedLink, kMountPoint + place.parent)));
      return roots;
    }
    for (const std::string controller : kControllers) {
      const std::string above =
          place.parent.empty() ? own_cgroup_v1(controller) : hierarchy_v1(controller) + place.parent;
      roots.push_back(make_root(place, controller, above));
    }
    roots.push_back(make_cpu_time_root(place, roots[1]));
    return roots;
  } catch (const Error& error) {
    for (const std::string& root : roots) ::rmdir(root.c_str());
    if (error.code() != Code::internal) throw;
    throw Error(Code::missing_feature,
                std::string("can't make the node's cgroup: ") + error.what() +
                    "; set cgroup_parent to a writable cgroup with no processes of its own");
  }
}

}  // namespace dsec::backend
