#include "guest/init.h"

#include <fcntl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/files.h"
#include "base/namespaces.h"
#include "base/process.h"
#include "base/sockets.h"
#include "guest/calls.h"
#include "guest/modules.h"
#include "guest/sandbox.h"
#include "trunk/interface.h"
#include "wire/messages.h"

namespace dsec::guest {
namespace {

using namespace std::chrono_literals;
using Steady = std::chrono::steady_clock;
using trunk::Signal;

constexpr auto kAfterCalls = 100ms;
constexpr auto kBetweenLooks = 5s;

void freeze_commands(bool are_frozen) {
  write_control_at(AT_FDCWD, std::string(kCommandsGroup) + "/cgroup.freeze", are_frozen ? "1" : "0");
}

void tell_agent(wire::Type type, std::string_view payload = {}) {
  if (const Fd agent = try_connect_unix(kAgentSocket)) wire::send(agent.get(), type, payload);
}

}  // namespace

Init::Init() : line_(enter_first_root()), child_signals_(watch_children()) {
  ::signal(SIGPIPE, SIG_IGN);
  trunk_.set_line(line_.get());
}

void Init::serve() {
  for (;;) {
    Polls polls;
    polls.watch(child_signals_.get(), POLLIN);
    trunk_.watch(polls);
    polls.wait(tend_at_ ? std::optional(*tend_at_ - Steady::now()) : std::nullopt);
    if (polls.events(child_signals_.get()) != 0) reap(WNOHANG);
    if (tend_at_ && Steady::now() >= *tend_at_) tend();
    const size_t calls = trunk_.calls();
    trunk_.advance(polls);
    if (agent_ != 0 && trunk_.calls() != calls)
      tend_at_ = std::min(tend_at_.value_or(Steady::time_point::max()), Steady::now() + kAfterCalls);
  }
}

void Init::take(Signal signal, std::string_view payload) {
  switch (signal) {
    case Signal::boot:
      return boot(wire::decode<trunk::Boot>(payload));
    case Signal::hush:
      trunk_.send(Signal::hushed, payload);
      return trunk_.fall_silent();
    case Signal::wake:
      return wake(wire::decode<trunk::Wake>(payload));
    case Signal::start:
      return start(wire::decode<trunk::Start>(payload));
    case Signal::address:
      return waking_.take_address(wire::decode<trunk::Address>(payload));
    default:
      return;  // Of a newer keeper.
  }
}

void Init::boot(const trunk::Boot& boot) {
  load_boot_modules();
  window_.emplace(boot.has_dax).mount(boot.modules, modules_directory());
  mount_disks();
  cgroup_namespace_ = make_commands_group();
  set_network_defaults(open_at(AT_FDCWD, "/proc/sys", O_PATH).get());
  write_control_at(AT_FDCWD, "/proc/sys/net/ipv6/conf/eth0/disable_ipv6", "1");
  trunk::Interface("eth0").raise();
  if (boot.reclaim_after_us > 0) reclaim_.emplace(std::chrono::microseconds(boot.reclaim_after_us));
  ::sync();  // Or each sandbox would write the same to a disk of its own.
  trunk_.send(Signal::ready);
}

void Init::wake(const trunk::Wake& wake) {
  if (wake.is_new_sandbox) {
    trunk_.forget_calls();
    report_ = {};
  }
  trunk_.speak();
  waking_.wake(wake);
  if (agent_ == 0) return;
  tell_skew();
  if (!wake.is_new_sandbox) return;
  tell_agent(wire::Type::start_clock);
  freeze_commands(false);
  tend_at_ = Steady::now() + kAfterCalls;
}

void Init::tell_skew() const {
  tell_agent(wire::Type::set_skew, wire::encode(wire::Skew{waking_.skew_ns()}));
}

void Init::start(const trunk::Start& start) {
  try {
    agent_ = start_sandbox(start, window_.value(), cgroup_namespace_.get());
  } catch (const std::exception&) {
    return trunk_.send(Signal::started, wire::encode_failure(current_error()));
  }
  tell_skew();
  trunk_.send(Signal::started);
}

Fd Init::open_call(wire::Type type) try {
  if (type == wire::Type::renew_report) {
    tend();
    return {};
  }
  if (type == wire::Type::read_changes || type == wire::Type::read_traces) return start_own_call(type);
  if (type == wire::Type::stop_clock || type == wire::Type::start_clock)
    freeze_commands(type == wire::Type::stop_clock);
  Fd agent = try_connect_unix(kAgentSocket);
  const bool has_died = !agent && errno == ECONNREFUSED;
  // Its sockets close before it can be reaped, and the keeper must hear of its end before a caller does.
  while (has_died && agent_ != 0) reap(0);
  return agent;
} catch (const Error&) {
  return {};
}

void Init::reap(int options) {
  signalfd_siginfo ignored{};
  std::ignore = ::read(child_signals_.get(), &ignored, sizeof ignored);
  int status = 0;
  for (pid_t pid = 0; (pid = ::waitpid(-1, &status, options | __WALL)) > 0; options = WNOHANG) {
    if (pid != agent_) continue;
    agent_ = 0;
    // That is what reboot(2) does in a pid namespace.
    const bool was_asked = WIFSIGNALED(status) && (WTERMSIG(status) == SIGHUP || WTERMSIG(status) == SIGINT);
    trunk_.send(Signal::ending, was_asked ? trunk::kShutDown : "");
  }
}

void Init::tend() {
  tend_at_ = Steady::now() + kBetweenLooks;
  if (reclaim_) reclaim_->tend();
  try {
    const trunk::Report report = make_report();
    if (std::exchange(report_, report) != report) trunk_.send(Signal::report, wire::encode(report));
    // Then nothing changes until the next call.
    if (report.processes == 0 && trunk_.calls() == 0 && !(reclaim_ && reclaim_->is_on())) tend_at_.reset();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): memory is short, and the next look will do.
  }
}

}  // namespace dsec::guest
