#include "guest/sandbox.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "base/files.h"
#include "base/fs_context.h"
#include "base/namespaces.h"
#include "base/process.h"
#include "base/sockets.h"
#include "guest/modules.h"
#include "spawner/dev.h"
#include "spawner/mounts.h"
#include "spawner/report.h"
#include "wire/agent_start.h"
#include "wire/packets.h"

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
  const Fd listener = bind_unix(kAgentSocket);
  check(::listen(listener.get(), SOMAXCONN), "listen for calls");
  const Fd spool =
      open_at(AT_FDCWD, std::string(kSecondDisk) + "/output", O_RDWR | O_CREAT | O_NOATIME, 0600);
  const Fd group = open_at(AT_FDCWD, kCommandsGroup, O_PATH | O_DIRECTORY);
  const Fd program = open_at(AT_FDCWD, std::string("/") + trunk::kAgentPath, O_RDONLY);
  const Fd null = open_at(AT_FDCWD, "/dev/null", O_RDWR);
  write_control_at(group.get(), "pids.max", std::to_string(start.processes));
  check(::setns(cgroup_namespace, CLONE_NEWCGROUP), "enter the commands' cgroup namespace");
  enter_root(start);

  std::vector<std::string> env{std::string(wire::kOwnKernelVariable) + "=1"};
  if (!start.is_confined) env.push_back(std::string(wire::kAllRightsVariable) + "=1");
  const std::array kept{null.get(), null.get(),  null.get(),  listener.get(), status,
                        null.get(), spool.get(), group.get(), group.get(),    program.get()};
  keep_only(kept, 0);
  const int last = static_cast<int>(kept.size()) - 1;
  ::fcntl(last, F_SETFD, FD_CLOEXEC);
  const std::vector<std::string> argv{"dsec-agent"};
  ::execveat(last, "", pointers_to(argv).data(), pointers_to(env).data(), AT_EMPTY_PATH);
  ::_exit(1);
}

}  // namespace

pid_t start_sandbox(const trunk::Start& start, Window& window, int cgroup_namespace) {
  mount_overlay(start, window);
  auto [status, theirs] = make_packet_pair();
  const pid_t pid = check(fork_with(CLONE_NEWPID | CLONE_NEWNS), "start the agent");
  if (pid == 0) {
    try {
      become_agent(start, theirs.get(), cgroup_namespace);
    } catch (const std::exception&) {
      spawner::report_failure(theirs.get());
    }
    ::_exit(1);
  }
  theirs.reset();
  wire::receive_frame(status.get(), wire::Type::done);
  return pid;
}

}  // namespace dsec::guest
