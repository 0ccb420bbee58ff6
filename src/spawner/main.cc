#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>

#include "base/files.h"
#include "base/namespaces.h"
#include "base/sockets.h"
#include "spawner/container_init.h"
#include "spawner/lane.h"
#include "spawner/lane_protocol.h"
#include "spawner/machine.h"
#include "spawner/mounts.h"
#include "spawner/probes.h"
#include "spawner/protocol.h"
#include "spawner/report.h"
#include "spawner/syscall_filter.h"
#include "spawner/user_namespaces.h"
#include "wire/messages.h"

namespace dsec::spawner {
namespace {

// A sandbox that gets at the agent's file through /proc/self/exe finds a copy that nobody can write.
Fd seal_agent() {
  constexpr unsigned kFlags = MFD_CLOEXEC | MFD_ALLOW_SEALING;
  constexpr unsigned kExecutable = 0x10;  // MFD_EXEC: Linux 6.3 may demand it, and earlier ones refuse it.
  Fd copy(::memfd_create("dsec-agent", kFlags | kExecutable));
  if (!copy) copy.reset(check(::memfd_create("dsec-agent", kFlags), "make a file for the agent"));
  write_all(copy.get(), read_file_at(AT_FDCWD, sibling_program("dsec-agent")));
  check(::fcntl(copy.get(), F_ADD_SEALS, F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE),
        "seal the agent");
  return open_at(AT_FDCWD, path_of_fd(copy.get()), O_RDONLY);
}

// Sandboxes inherit these. A core dump could start the host's crash handler, and some programs close
// every descriptor that the limit allows.
void set_resource_limits() {
  rlimit core{};
  check(::getrlimit(RLIMIT_CORE, &core), "read the limit on core dumps");
  core.rlim_cur = core.rlim_max = std::min<rlim_t>(core.rlim_max, 1);  // 1 alone stops a piped dump too.
  check(::setrlimit(RLIMIT_CORE, &core), "turn core dumps off");
  rlimit files{};
  check(::getrlimit(RLIMIT_NOFILE, &files), "read the limit on open files");
  files.rlim_cur = files.rlim_max = std::min<rlim_t>(files.rlim_max, 1 << 20);
  check(::setrlimit(RLIMIT_NOFILE, &files), "set the limit on open files");
}

// The node's shelter from the OOM killer is not for sandboxes. The write also moves the floor to which
// a process may lower its own score.
void give_up_oom_shelter() {
  const char* const score = "/proc/self/oom_score_adj";
  if (read_file_at(AT_FDCWD, score).starts_with('-')) write_control_at(AT_FDCWD, score, "0");
}

void send_id_map(UserNamespaces& namespaces) {
  namespaces.start(
      [](pid_t pid, int) {
        const Fd id_map = open_at(AT_FDCWD, "/proc/" + std::to_string(pid) + "/ns/user", O_RDONLY);
        send_packet(kControlFd, wire::frame_bytes(wire::Type::done), std::array{id_map.get()});
      },
      [] {});
}

void start_container(UserNamespaces& namespaces, int status, const std::function<void()>& body) {
  try {
    namespaces.start(
        [&](pid_t, int pidfd) {
          send_packet(status, wire::frame_bytes(wire::Type::data), std::array{pidfd});
        },
        [&] {
          try {
            body();
          } catch (const std::exception&) {
            report_failure(status);
          }
        });
  } catch (const std::exception&) {
    report_failure(status);
  }
}

void serve(bool nests) {
  ::signal(SIGCHLD, SIG_IGN);  // The kernel reaps the agents; the node watches their pidfds.
  const Fd agent_program = seal_agent();
  set_resource_limits();
  give_up_oom_shelter();
  enter_new_network();
  enter_bare_root();
  UserNamespaces namespaces;
  install_syscall_filter(nests);
  send_id_map(namespaces);
  for (;;) {
    const Packet packet = receive_packet(kControlFd);
    if (packet.bytes.empty()) return;
    const int status = packet.fds.at(0).get();
    start_container(namespaces, status, [&] {
      if (packet.bytes == kStartMachine) become_keeper(status);
      packet.bytes == kStartLane ? keep_lane(status) : become_agent(status, agent_program.get());
    });
  }
}

}  // namespace
}  // namespace dsec::spawner

int main(int argc, char** argv) {
  using namespace dsec::spawner;
  if (argc == 3 && argv[1] == std::string_view("probe")) return run_probe(argv[2]);
  int type = 0;
  socklen_t size = sizeof type;
  if (::getsockopt(kControlFd, SOL_SOCKET, SO_TYPE, &type, &size) < 0) {
    dsec::write_all(STDERR_FILENO, "dsec-spawner is started by the node; use `dsec serve`\n");
    return EXIT_FAILURE;
  }
  try {
    serve(argc == 2 && argv[1] == std::string_view(kNestingArgument));
  } catch (const std::exception&) {
    report_failure(kControlFd);
    return EXIT_FAILURE;
  }
}
