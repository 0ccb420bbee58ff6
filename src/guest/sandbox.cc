#include "guest/sandbox.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <unistd.h>

#include "base/files.h"
#include "base/fs_context.h"
#include "base/namespaces.h"
#include "guest/agent_start.h"
#include "guest/modules.h"
#include "spawner/dev.h"
#include "spawner/mounts.h"
#include "wire/agent_start.h"

namespace dsec::guest {
namespace {

void mount_overlay(const trunk::Start& start, Window& window) {
  FsContext overlay("overlay");
  for (size_t index = start.volumes.size(); index-- > 0;) {
    const std::string path = "/layer-" + std::to_string(index);
    window.mount(start.volumes[index], path);
    overlay.set("lowerdir+", path);
  }
  overlay.set("source", "overlay")
      .set("upperdir", kUpper)
      .set("workdir", kWork)
      .set("redirect_dir", "on")  // These four as for a container.
      .set("xino", "on")
      .set("index", "off")
      .set("metacopy", "off");
  mount_at(kMerged, overlay.mount(start.is_confined ? MOUNT_ATTR_NODEV : 0));
}

Fd copy_of_mount(const std::string& path) {
  return Fd(check(::open_tree(AT_FDCWD, path.c_str(), OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC), "clone " + path));
}

Fd make_dev(bool is_confined) {
  if (!is_confined) return copy_of_mount("/dev");
  Fd dev = FsContext("tmpfs").set("mode", "755").set("size", "1m").mount(MOUNT_ATTR_NOSUID);
  spawner::furnish_dev(dev.get(), 0);
  return dev;
}

void enter_root(const trunk::Start& start) {
  const Fd modules = copy_of_mount(modules_directory());
  const Fd docker = copy_of_mount(std::string(kSecondDisk) + "/docker");
  if (start.is_confined) {
    check(::umount("/sys/fs/cgroup"), "hide the cgroups");
    check(::mount(nullptr, "/sys", nullptr, MS_BIND | MS_REMOUNT | MS_RDONLY, nullptr), "protect /sys");
  }
  spawner::enter_sandbox_root(copy_of_mount(kMerged).get(), make_dev(start.is_confined).get(),
                              {.pinned = start.pinned, .read_only = start.read_only});
  mount_at("/dev/shm", FsContext("tmpfs")
                           .set("size", std::to_string(start.shm_bytes))
                           .mount(MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV));
  if (start.is_confined) {
    write_control_at(AT_FDCWD, "/proc/sys/user/max_user_namespaces", "0");
    spawner::mask_proc();
    spawner::mask_guest_controls();
    return;
  }
  // A grader's disk may lack the links that lead there.
  ::move_mount(modules.get(), "", AT_FDCWD, modules_directory().c_str(), MOVE_MOUNT_F_EMPTY_PATH);
  ::move_mount(docker.get(), "", AT_FDCWD, trunk::kDockerPath, MOVE_MOUNT_F_EMPTY_PATH);
}

[[noreturn]] void become_agent(const trunk::Start& start, int status, int cgroup_namespace) {
  const AgentFiles files(
      kAgentSocket, std::string("/") + trunk::kAgentPath, kCommandsGroup,
      open_at(AT_FDCWD, std::string(kSecondDisk) + "/output", O_RDWR | O_CREAT | O_NOATIME, 0600));
  limit_processes(kCommandsGroup, start);
  check(::setns(cgroup_namespace, CLONE_NEWCGROUP), "enter the commands' cgroup namespace");
  enter_root(start);
  files.run(status, start.is_confined ? std::vector<std::string>()
                                      : std::vector<std::string>{wire::kAllRightsVariable});
}

}  // namespace

pid_t start_sandbox(const trunk::Start& start, Window& window, int cgroup_namespace) {
  mount_overlay(start, window);
  return fork_agent(CLONE_NEWPID | CLONE_NEWNS,
                    [&](int status) { become_agent(start, status, cgroup_namespace); });
}

}  // namespace dsec::guest
