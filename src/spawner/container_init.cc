#include "spawner/container_init.h"

#include <fcntl.h>
#include <grp.h>
#include <sched.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstring>
#include <vector>

#include "base/error.h"
#include "base/files.h"
#include "base/namespaces.h"
#include "base/process.h"
#include "base/sockets.h"
#include "spawner/mounts.h"
#include "spawner/protocol.h"
#include "wire/agent_start.h"
#include "wire/messages.h"

namespace dsec::spawner {
namespace {

[[noreturn]] void execute_agent(const Request& request, std::span<const Fd> fds, int status,
                                int kernel_options, int agent_program) {
  const Fd null = open_at(AT_FDCWD, "/dev/null", O_RDWR);
  std::vector<int> kept{null.get(), null.get(), null.get(), fds[kListener].get(), status, kernel_options};
  for (const Fd& fd : fds.subspan(kAgentsOwn)) kept.push_back(fd.get());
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

// Only a cgroup namespace of its own would let a nested root mount cgroupfs, and so hide from a kill.
void limit_namespaces(int kernel_options, bool nests) {
  write_control_at(kernel_options, "user/max_user_namespaces", nests ? "256" : "0");
  if (!nests) return;
  write_control_at(kernel_options, "user/max_cgroup_namespaces", "0");
  write_control_at(kernel_options, "user/max_net_namespaces", "256");
}

}  // namespace

void become_root_inside() {
  check(::setgroups(0, nullptr), "drop the host's groups");
  check(::setresgid(0, 0, 0), "take group 0");
  check(::setresuid(0, 0, 0), "take user 0");
}

// Here and not in the spawner's clone, so that sandboxes make theirs side by side.
void make_other_namespaces() {
  if (::unshare(CLONE_NEWNS | CLONE_NEWIPC | CLONE_NEWUTS) < 0) throw namespace_error();
  check(::sethostname(kHostname, std::strlen(kHostname)), "set the host name");
}

void become_agent(int status, int agent_program) {
  become_root_inside();
  make_other_namespaces();  // The agent makes the network's.

  const auto [bytes, fds] = receive_packet(status, kMaxRequestBytes);
  if (bytes.empty()) throw Error(Code::unavailable, "the node gave the container up");
  const auto request = wire::decode<Request>(bytes);
  enter_sandbox_root(fds[kRootMount].get(), fds[kDevMount].get(), request);
  const Fd kernel_options = open_at(AT_FDCWD, "/proc/sys", O_PATH | O_DIRECTORY);
  limit_namespaces(kernel_options.get(), request.nests);
  mask_proc();
  // Whoever listens is the socket's peer, which is how a restarted node finds this process.
  check(::listen(fds[kListener].get(), SOMAXCONN), "listen for the node");
  execute_agent(request, fds, status, kernel_options.get(), agent_program);
}

}  // namespace dsec::spawner
