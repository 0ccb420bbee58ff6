#include "spawner/container_init.h"

#include <fcntl.h>
#include <grp.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstring>
#include <vector>

#include "base/accounts.h"
#include "base/error.h"
#include "base/files.h"
#include "base/process.h"
#include "base/sockets.h"
#include "spawner/mounts.h"
#include "spawner/protocol.h"
#include "wire/agent_start.h"
#include "wire/messages.h"

namespace dsec::spawner {
namespace {

void become_root_inside() {
  check(::setgroups(0, nullptr), "drop the host's groups");
  check(::setresgid(0, 0, 0), "take group 0");
  check(::setresuid(0, 0, 0), "take user 0");
}

// Here and not in the spawner's clone, so that sandboxes make theirs side by side.
void make_other_namespaces() {
  if (::unshare(CLONE_NEWNS | CLONE_NEWIPC | CLONE_NEWUTS) < 0) throw namespace_error();
}

void raise_loopback() {
  const Fd socket(check(::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), "make a socket"));
  ifreq request{};
  std::memcpy(request.ifr_name, "lo", sizeof "lo");
  request.ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING;
  check(::ioctl(socket.get(), SIOCSIFFLAGS, &request), "bring loopback up");
}

// Each of these belongs to one of the new namespaces. The last two are Docker's defaults.
void set_kernel_options() {
  write_control_at(AT_FDCWD, "/proc/sys/user/max_user_namespaces", "0");
  write_control_at(AT_FDCWD, "/proc/sys/net/ipv4/ip_unprivileged_port_start", "0");
  write_control_at(AT_FDCWD, "/proc/sys/net/ipv4/ping_group_range", "0 " + std::to_string(kSandboxIds - 1));
}

[[noreturn]] void execute_agent(const Request& request, std::span<const Fd> fds, int status,
                                int agent_program) {
  const Fd null = open_at(AT_FDCWD, "/dev/null", O_RDWR);
  std::vector<int> kept{null.get(), null.get(), null.get(), fds[kListener].get(), status};
  for (const Fd& fd : fds.subspan(kCgroups)) kept.push_back(fd.get());
  const int program = static_cast<int>(kept.size());
  kept.push_back(agent_program);
  keep_only(kept, 0);

  const std::vector<std::string> argv{"dsec-agent"};
  std::vector<std::string> env;
  if (request.cgroup_v1) env.push_back(std::string(wire::kCgroupV1Variable) + "=1");
  ::fcntl(program, F_SETFD, FD_CLOEXEC);
  ::execveat(program, "", pointers_to(argv).data(), pointers_to(env).data(), AT_EMPTY_PATH);
  wire::send(wire::kStatusFd, wire::Type::failure, wire::encode_failure(system_error("run the agent")));
  ::_exit(1);
}

}  // namespace

Error namespace_error() {
  if (errno == ENOSPC) {
    return {Code::overloaded, "the host allows no more namespaces; see `sysctl user`", errno};
  }
  if (errno == EPERM || errno == EINVAL) {
    return {Code::missing_feature, system_error("the host refuses to make namespaces").what()};
  }
  return system_error("make namespaces");
}

void leave_host_network() {
  if (::unshare(CLONE_NEWNET) < 0) throw namespace_error();
  raise_loopback();
}

void become_agent(int status, int agent_program) {
  become_root_inside();
  make_other_namespaces();
  check(::sethostname(kHostname, std::strlen(kHostname)), "set the host name");
  leave_host_network();

  const auto [bytes, fds] = receive_packet(status);
  if (bytes.empty()) throw Error(Code::unavailable, "the node gave the container up");
  const auto request = wire::decode<Request>(bytes);
  enter_sandbox_root(fds[kRootMount].get(), fds[kDevMount].get());
  set_kernel_options();
  mask_proc();
  // Whoever listens is the socket's peer, which is how a restarted node finds this process.
  check(::listen(fds[kListener].get(), SOMAXCONN), "listen for the node");
  execute_agent(request, fds, status, agent_program);
}

}  // namespace dsec::spawner
