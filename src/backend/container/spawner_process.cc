#include "backend/container/spawner_process.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "backend/container/threads.h"
#include "base/files.h"
#include "base/on_failure.h"
#include "base/process.h"
#include "base/sockets.h"
#include "base/spawn_helper.h"
#include "spawner/lane_protocol.h"
#include "spawner/machine.h"
#include "wire/messages.h"

namespace dsec::backend {
namespace {

constexpr std::chrono::seconds kPatience(120);

// Returns the descriptor that came with the next frame, if any.
Fd expect(int socket, wire::Type type) {
  if (!wait_readable(socket, kPatience))
    throw Error(Code::overloaded, "the container took too long to start");
  Packet packet = receive_frame(socket, type);
  return packet.fds.empty() ? Fd() : std::move(packet.fds[0]);
}

}  // namespace

void end_container(int pidfd) {
  // The end of a pid namespace's first process kills the rest, and is reported after theirs.
  kill_process(pidfd);
  if (!wait_readable(pidfd, kPatience)) throw Error(Code::internal, "the container's processes don't end");
}

SpawnerProcess::SpawnerProcess(Cgroups& cgroups, bool nests)
    : cgroups_(cgroups), command_{sibling_program("dsec-spawner")} {
  if (nests) command_.emplace_back(spawner::kNestingArgument);
  if (!nests) launch();
}

SpawnerProcess::~SpawnerProcess() { end(); }

void SpawnerProcess::launch() {
  const OnFailure undo([this] { end(); });
  auto [ours, theirs] = make_packet_pair();
  static_assert(spawner::kControlFd == kFirstHelperFd);
  pid_ = spawn_helper(command_, {}, {theirs.get()});  // Sandboxes inherit from it, so it gets no variable.
  theirs.reset();
  id_map_ = expect(ours.get(), wire::Type::done);
  cgroups_.place_helper(pid_);
  control_ = std::move(ours);
}

void SpawnerProcess::end() {
  control_.reset();
  if (pid_ == 0) return;
  ::kill(pid_, SIGKILL);
  TEMP_FAILURE_RETRY(::waitpid(pid_, nullptr, 0));
  pid_ = 0;
}

Fd SpawnerProcess::id_map() {
  const std::lock_guard lock(mutex_);
  return duplicate(id_map_.get());
}

Cores SpawnerProcess::cores() {
  const std::lock_guard lock(mutex_);
  return cores_of(pid_);
}

Fd SpawnerProcess::begin_container(std::string_view kind) {
  auto [status, theirs] = make_packet_pair();
  const std::lock_guard lock(mutex_);
  // The spawner says nothing more unless it is dying.
  if (control_ && wait_readable(control_.get(), {})) end();
  if (!control_) launch();
  send_packet(control_.get(), kind, std::array{theirs.get()});
  return std::move(status);
}

Fd SpawnerProcess::start(const spawner::Request& request, const std::function<std::vector<Fd>()>& make_fds) {
  const Fd status = begin_container("start");
  const std::vector<Fd> fds = make_fds();  // If this throws, the container sees its socket close, and exits.
  Fd pidfd = expect(status.get(), wire::Type::data);
  const OnFailure undo([&] { end_container(pidfd.get()); });
  std::vector<int> numbers(fds.size());
  std::ranges::transform(fds, numbers.begin(), &Fd::get);
  try {
    send_packet(status.get(), wire::encode(request), numbers, spawner::kMaxRequestBytes);
  } catch (const Error& error) {
    if (error.os_error() != EPIPE) throw;  // Otherwise it has failed already, and its reason is waiting.
  }
  expect(status.get(), wire::Type::done);
  return pidfd;
}

SpawnerProcess::Keeper SpawnerProcess::start_lane() {
  Keeper keeper{.socket = begin_container(spawner::kStartLane)};
  keeper.pidfd = expect(keeper.socket.get(), wire::Type::data);
  expect(keeper.socket.get(), wire::Type::done);
  // When the host itself runs out of memory, all of a lane goes before the node and the agents.
  write_control_at(AT_FDCWD, "/proc/" + std::to_string(pid_of(keeper.pidfd.get())) + "/oom_score_adj",
                   "1000");
  return keeper;
}

SpawnerProcess::Keeper SpawnerProcess::start_machine(std::span<const int> fds) {
  Keeper keeper{.socket = begin_container(spawner::kStartMachine)};
  keeper.pidfd = expect(keeper.socket.get(), wire::Type::data);
  try {
    send_packet(keeper.socket.get(), "!", fds);
  } catch (const Error& error) {
    if (error.os_error() != EPIPE) throw;
  }
  expect(keeper.socket.get(), wire::Type::done);
  return keeper;
}

}  // namespace dsec::backend
