#include "backend/container/cgroup_roots.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/statfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"

namespace dsec::backend {
namespace {

constexpr const char* kMountPoint = "/sys/fs/cgroup";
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

void prepare_parent_v2(const std::string& path) {
  try {
    enable_controllers(path);
  } catch (const Error& error) {
    if (error.os_error() != EBUSY || path != kMountPoint) throw;
    vacate_top();
    enable_controllers(path);
  }
}

std::string make_root(int links, const std::string& link, const std::string& parent,
                      const std::string& name) {
  if (exists_at(links, link)) return std::filesystem::read_symlink(path_of_fd(links) + "/" + link);
  std::string path = parent + "/" + name;
  ::unlinkat(links, link.c_str(), 0);
  check(::symlinkat(path.c_str(), links, link.c_str()), "remember the cgroup");
  ensure_directory_at(AT_FDCWD, path, 0755);
  return path;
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

std::vector<std::string> make_cgroup_roots(int links, const std::string& name, const std::string& parent) {
  const bool v2 = cgroup_version() == 2;
  std::vector<std::string> roots;
  try {
    if (v2) {
      prepare_parent_v2(kMountPoint + parent);
      enable_controllers(roots.emplace_back(make_root(links, "unified", kMountPoint + parent, name)));
      return roots;
    }
    for (const std::string controller : kControllers) {
      const std::string above =
          parent.empty() ? own_cgroup_v1(controller) : hierarchy_v1(controller) + parent;
      roots.push_back(make_root(links, controller, above, name));
    }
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
