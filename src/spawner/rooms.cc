#include "spawner/rooms.h"

#include <fcntl.h>
#include <grp.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>

#include "base/capabilities.h"
#include "base/files.h"
#include "base/namespaces.h"
#include "base/process.h"
#include "base/sockets.h"
#include "base/text.h"
#include "spawner/container_init.h"
#include "spawner/mounts.h"
#include "spawner/report.h"
#include "spawner/syscall_filter.h"

namespace dsec::spawner {
namespace {

constexpr int kRoomChannelFd = 3;

// What setns(2) takes. The filter leaves the interpreter little else to do with them.
constexpr auto kAdoptionCapabilities = std::to_array({CAP_SYS_ADMIN, CAP_SYS_CHROOT});

void furnish_room(const std::vector<Fd>& fds) {
  make_other_namespaces();
  enter_sandbox_root(fds[kRoomRoot].get(), fds[kRoomDev].get(), {});
  mask_proc();
  ::signal(SIGCHLD, SIG_DFL);
}

// Leaves the channel at kRoomChannelFd.
void move_in(const std::vector<Fd>& fds) {
  for (const Fd& cgroup : std::span(fds).subspan(kRoomCgroups)) write_all(cgroup.get(), "0");
  check(::unshare(CLONE_NEWCGROUP), "make a cgroup namespace");
  check(::setsid(), "start a session");
  check(::chdir(kWorkDirectory), "enter the work directory");
  keep_only(
      std::array{fds[kRoomStdin].get(), fds[kRoomStdout].get(), fds[kRoomStderr].get(), fds[kChannel].get()},
      0);
}

// It keeps its capabilities until it runs a program.
void take_user(const Room& room) {
  std::vector<gid_t> groups;
  groups.reserve(room.groups.size());
  for (const std::string& group : room.groups) groups.push_back(parse_number<gid_t>(group).value());
  bound_capabilities();
  check(::setgroups(groups.size(), groups.data()), "set groups");
  check(::setresgid(room.gid, room.gid, room.gid), "set the group");
  check(::prctl(PR_SET_KEEPCAPS, 1), "keep capabilities");
  check(::setresuid(room.uid, room.uid, room.uid), "set the user");
}

[[noreturn]] void run_program(const Program& program) {
  std::vector<char*> env = pointers_to(program.env);
  environ = env.data();  // For its PATH.
  ::execvp(program.argv.at(0).c_str(), pointers_to(program.argv).data());
  const Error error = file_error("run " + quote(program.argv[0]));
  throw Error(error.os_error() == ENOENT ? Code::command_not_found : Code::command_not_executable,
              error.what(), error.os_error());
}

void await_order(const Room& room) {
  take_user(room);
  hold_only(room.uid == 0 ? kCommandCapabilities : 0);
  check(::fcntl(kRoomChannelFd, F_SETFD, FD_CLOEXEC), "close the channel on exec");
  wire::send(kRoomChannelFd, wire::Type::done);
  const Packet order = receive_packet(kRoomChannelFd, kMaxLanePacketBytes);
  if (!order.bytes.empty()) run_program(wire::decode<Program>(order.bytes));
}

void run_interpreter(const Room& room) {
  enter_new_network();
  refuse_mounts();
  uint64_t lent = 0;
  for (const int capability : kAdoptionCapabilities) lent |= capability_bits({capability});
  hold_only(kCommandCapabilities | lent, lent);  // Before the bound, which would forbid it.
  take_user(room);
  hold_only(lent, lent);
  for (const int capability : kAdoptionCapabilities)
    check(::prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, capability, 0, 0), "lend a capability");
  run_program(room.interpreter);
}

[[noreturn]] void move_in_and(void (*act)(const Room&), const Room& room, const std::vector<Fd>& fds) {
  int channel = fds[kChannel].get();
  try {
    move_in(fds);
    channel = kRoomChannelFd;
    act(room);
  } catch (const std::exception&) {
    report_failure(channel);
  }
  ::_exit(127);
}

void announce_cell(const Room& room, int channel) {
  std::vector<Fd> fds;
  fds.push_back(try_open_pidfd(1));
  check(fds[0].get(), "hold the cell");
  if (room.kind == Room::Kind::warm_cell) {
    fds.push_back(duplicate(channel));
    for (const std::string name : {"pid", "net", "ipc", "uts", "mnt"})
      fds.push_back(open_at(AT_FDCWD, "/proc/self/ns/" + name, O_RDONLY));
  }
  std::vector<int> numbers(fds.size());
  std::ranges::transform(fds, numbers.begin(), &Fd::get);
  send_packet(channel, wire::frame_bytes(wire::Type::data), numbers);
}

// It has never run a program, so its memory is still the host's to trace, and nobody else's.
void shield_init() {
  check(::setresuid(0, 0, kShieldId), "set the ids of PID 1");
  hold_only(kShieldCapability);
  forbid_tracing();
}

}  // namespace

void enter_room(const Room& room, std::vector<Fd>& fds) {
  furnish_room(fds);
  if (room.kind == Room::Kind::interpreter) move_in_and(run_interpreter, room, fds);
  const int channel = fds[kChannel].get();
  announce_cell(room, channel);
  if (room.kind == Room::Kind::warm_cell) {
    ::signal(SIGCHLD, SIG_IGN);  // The kernel then reaps orphans.
    shield_init();
    fds.clear();
    for (;;) ::pause();
  }
  const pid_t program = check(fork_with(0), "start a process");
  if (program == 0) move_in_and(await_order, room, fds);
  shield_init();
  fds.resize(kChannel + 1);
  Ending ending;
  // One that has made this process its tracer is reported when it stops, too.
  while (check(::waitpid(-1, &ending.wait_status, __WALL), "wait for the program") != program ||
         WIFSTOPPED(ending.wait_status)) {
  }
  wire::send(channel, wire::Type::exit, wire::encode(ending));
}

}  // namespace dsec::spawner
