#include "guest/porter.h"

#include <fcntl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/files.h"
#include "base/process.h"
#include "base/sockets.h"
#include "wire/messages.h"

namespace dsec::guest {
namespace {

using namespace std::chrono_literals;
using Steady = std::chrono::steady_clock;
using trunk::Signal;

constexpr auto kAfterCalls = 100ms;
constexpr auto kBetweenLooks = 5s;

}  // namespace

Porter::Porter(Fd line, Places places)
    : line_(std::move(line)), places_(std::move(places)), child_signals_(watch_children()) {
  ::signal(SIGPIPE, SIG_IGN);
  trunk_.set_line(line_.get());
}

void Porter::serve() {
  for (;;) {
    Polls polls;
    polls.watch(child_signals_.get(), POLLIN);
    trunk_.watch(polls);
    polls.wait(tend_at_ ? std::optional(*tend_at_ - Steady::now()) : std::nullopt);
    if (polls.events(child_signals_.get()) != 0) reap(WNOHANG);
    if (tend_at_ && Steady::now() >= *tend_at_) tend();
    const size_t calls = trunk_.calls();
    trunk_.advance(polls);
    if (agent_ != 0 && trunk_.calls() != calls) tend_in(kAfterCalls);
  }
}

void Porter::tend_in(std::chrono::milliseconds time) {
  tend_at_ = std::min(tend_at_.value_or(Steady::time_point::max()), Steady::now() + time);
}

void Porter::take(Signal signal, std::string_view payload) {
  if (signal == Signal::wake) return wake(wire::decode<trunk::Wake>(payload));
  if (signal != Signal::hush) return hear(signal, payload);
  trunk_.send(Signal::hushed, payload);
  trunk_.fall_silent();
}

void Porter::wake(const trunk::Wake& wake) {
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

void Porter::adopt_agent(pid_t agent) {
  agent_ = agent;
  tell_skew();
}

void Porter::tell_agent(wire::Type type, std::string_view payload) const {
  if (const Fd agent = try_connect_unix(places_.agent_socket)) wire::send(agent.get(), type, payload);
}

void Porter::tell_skew() const {
  tell_agent(wire::Type::set_skew, wire::encode(wire::Skew{waking_.skew_ns()}));
}

void Porter::freeze_commands(bool are_frozen) const {
  write_control_at(AT_FDCWD, places_.commands_group + "/cgroup.freeze", are_frozen ? "1" : "0");
}

Fd Porter::open_call(wire::Type type) try {
  if (type == wire::Type::renew_report) {
    tend();
    return {};
  }
  if (type >= wire::Type::read_changes) return start_own_call(places_);
  if (type == wire::Type::stop_clock || type == wire::Type::start_clock)
    freeze_commands(type == wire::Type::stop_clock);
  Fd agent = try_connect_unix(places_.agent_socket);
  const bool has_died = !agent && errno == ECONNREFUSED;
  // Its sockets close before it can be reaped, and the keeper must hear of its end before a caller does.
  while (has_died && agent_ != 0) reap(0);
  return agent;
} catch (const Error&) {
  return {};
}

void Porter::reap(int options) {
  signalfd_siginfo ignored{};
  std::ignore = ::read(child_signals_.get(), &ignored, sizeof ignored);
  int status = 0;
  for (pid_t pid = 0; (pid = ::waitpid(-1, &status, options | __WALL)) > 0; options = WNOHANG) {
    if (pid != agent_) continue;
    agent_ = 0;
    mourn_agent(status);
  }
}

void Porter::tend() {
  tend_at_ = Steady::now() + kBetweenLooks;
  try {
    trunk::Report report = make_report(places_);
    const bool has_own_work = tend_own(report);
    if (std::exchange(report_, report) != report) trunk_.send(Signal::report, wire::encode(report));
    // Then nothing changes until the next call.
    if (report.processes == 0 && trunk_.calls() == 0 && !has_own_work) tend_at_.reset();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): memory is short, and the next look will do.
  }
}

}  // namespace dsec::guest
