#include "agent/network.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/surroundings.h"
#include "base/error.h"
#include "base/namespaces.h"
#include "base/process.h"
#include "wire/agent_start.h"

namespace dsec::agent {
namespace {

// Longer than the gap between the commands of a script, and shorter than a model's turn.
constexpr std::chrono::seconds kLinger(1);

void make_namespace_at(int fd) {
  enter_new_network();
  set_network_defaults(wire::kKernelOptionsFd);
  check(::dup3(open_at(AT_FDCWD, "/proc/self/ns/net", O_RDONLY).get(), fd, O_CLOEXEC), "keep the network");
}

// In a child that shares our descriptors. It is safe to wait for: no command is alive to stop it.
Fd make_namespace() {
  Fd made = duplicate(STDIN_FILENO);
  const pid_t child = check(fork_with(CLONE_FILES), "start a process");
  if (child == 0) {
    try {
      make_namespace_at(made.get());
    } catch (const std::exception&) {
      ::_exit(std::max(current_error().os_error(), 1));
    }
    ::_exit(0);
  }
  int status = 0;
  check(::waitpid(child, &status, 0), "wait for the network");
  if (status != 0) throw namespace_error(WIFEXITED(status) ? WEXITSTATUS(status) : ENOMEM);
  return made;
}

}  // namespace

int Network::hold() {
  if (!namespace_ && has_own_kernel()) {
    namespace_ = open_at(AT_FDCWD, "/proc/self/ns/net", O_RDONLY);
    is_kept_ = true;
  }
  if (!namespace_) namespace_ = make_namespace();
  drop_at_.reset();
  return namespace_.get();
}

int Network::keep() {
  const int held = hold();
  is_kept_ = true;
  return held;
}

void Network::no_process_is_left() {
  if (namespace_ && !is_kept_ && !drop_at_) drop_at_ = Clock::now() + kLinger;
}

void Network::watch(PollSet& polls) const {
  if (drop_at_) polls.wake_at(*drop_at_);
}

void Network::advance() {
  if (!drop_at_ || Clock::now() < *drop_at_) return;
  namespace_.reset();
  drop_at_.reset();
}

}  // namespace dsec::agent
