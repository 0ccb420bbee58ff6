#include "spawner/lane.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/files.h"
#include "base/namespaces.h"
#include "base/process.h"
#include "base/sockets.h"
#include "base/units.h"
#include "spawner/container_init.h"
#include "spawner/lane_protocol.h"
#include "spawner/report.h"
#include "spawner/rooms.h"
#include "wire/messages.h"

namespace dsec::spawner {
namespace {

constexpr int kLaneFd = 3;

// As judges allow, since right solutions recurse deeply. Threads get as much, in address space alone.
constexpr rlim_t kStackBytes = 256 * kMiB;

void allow_deep_stacks() {
  rlimit stack{};
  check(::getrlimit(RLIMIT_STACK, &stack), "read the limit on stacks");
  stack.rlim_cur = std::min(kStackBytes, stack.rlim_max);
  check(::setrlimit(RLIMIT_STACK, &stack), "set the limit on stacks");
}

// Programs can read the command line of their PID 1, which would be a path of the host.
void hide_command_line() {
  std::strncpy(program_invocation_name, "dsec-lane", std::strlen(program_invocation_name));
  ::prctl(PR_SET_NAME, "dsec-lane");
}

void start_room(Packet packet) {
  const int channel = packet.fds.at(kChannel).get();
  try {
    const auto room = wire::decode<Room>(packet.bytes);
    if (room.renews_network) {
      enter_new_network();
      set_network_defaults(open_at(AT_FDCWD, "/proc/sys", O_PATH | O_DIRECTORY).get());
    }
    // The interpreter stays in this pid namespace, since it can fork only into those below its own.
    const pid_t pid = fork_with(room.kind == Room::Kind::interpreter ? 0 : CLONE_NEWPID);
    if (pid < 0) throw namespace_error();
    if (pid > 0) return;
    ::close(kLaneFd);
    try {
      enter_room(room, packet.fds);
    } catch (const std::exception&) {
      report_failure(channel);
    }
    ::_exit(0);
  } catch (const std::exception&) {
    report_failure(channel);
  }
}

}  // namespace

void keep_lane(int socket) {
  become_root_inside();
  write_control_at(AT_FDCWD, "/proc/sys/user/max_user_namespaces", "0");
  allow_deep_stacks();
  hide_command_line();
  ::umask(022);
  keep_only(std::array{STDIN_FILENO, STDIN_FILENO, STDIN_FILENO, socket}, 0);
  wire::send(kLaneFd, wire::Type::done);
  for (;;) {
    Packet packet = receive_packet(kLaneFd, kMaxLanePacketBytes);
    if (packet.bytes.empty()) return;
    start_room(std::move(packet));
  }
}

}  // namespace dsec::spawner
