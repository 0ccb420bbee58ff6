#include "vm/keeper.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>

#include "base/files.h"
#include "base/on_failure.h"
#include "base/text.h"
#include "trunk/clocks.h"
#include "wire/messages.h"

namespace dsec::vm {
namespace {

using namespace std::chrono_literals;
using trunk::Signal;

constexpr auto kBootPatience = 300s;
constexpr auto kHushPatience = 30s;
constexpr auto kSparesFirstRun = 1s;
constexpr auto kQuietBeforeSleep = 3s;
constexpr auto kAfterFailedSleep = 60s;
constexpr auto kAfterFailedAccept = 50ms;
constexpr size_t kMostCalls = 6144;  // More than the agent takes. Others wait in the backlog.

}  // namespace

Keeper::Keeper(Plan plan, std::vector<Fd> fds)
    : machine_(std::move(plan), std::move(fds)),
      watchdog_(std::chrono::microseconds(machine_.plan().patience_us)) {
  // Whoever listens is the socket's peer, which is how a restarted node finds this process.
  check(::listen(machine_.fd(kListener), SOMAXCONN), "listen for the node");
  if (machine_.plan().is_full()) attendant_.emplace(machine_);
}

void Keeper::await(Signal signal, std::chrono::microseconds patience, const char* what) {
  awaited_ = signal;
  for (const auto deadline = Steady::now() + patience; awaited_;) {
    if (Steady::now() > deadline) {
      awaited_.reset();
      throw Error(Code::deadline_exceeded,
                  fmt::format("the guest did not {} within {} s", what, patience / 1s));
    }
    Polls polls;
    machine_.watch(polls);
    trunk_.watch_line(polls);
    polls.wait(deadline - Steady::now());
    machine_.advance(polls);
    if (machine_.has_closed_line()) lose_agent();
    trunk_.advance_line(polls);
  }
}

void Keeper::take(Signal signal, std::string_view payload) {
  if (signal == Signal::hello && attendant_) return welcome(payload);
  if (signal == Signal::ending && attendant_) return lose_agent();
  if (signal == Signal::ending)
    throw Error(Code::sandbox_crashed, payload == trunk::kShutDown ? trunk::kShutDown : "its agent died");
  if (signal == Signal::started && awaited_ == signal && !payload.empty())
    throw wire::decode_failure(payload);
  if (signal == Signal::report && payload.size() <= kPage)
    std::ignore = ::pwrite(machine_.fd(kReportFile), payload.data(), payload.size(), 0);
  if (signal == awaited_ && (signal != Signal::hushed || payload == std::to_string(hushes_)))
    awaited_.reset();
}

void Keeper::welcome(std::string_view name) {
  if (!machine_.plan().computer.has_agent) return trunk_.seek(Signal::hello);
  if (has_agent_ && name == agents_name_) return;  // It had not heard yet.
  has_agent_ = true;
  agents_name_ = name;
  trunk_.forget_calls();
  trunk_.speak();
  trunk_.send(Signal::welcome, name);
  greet(false);
  trunk_.send(Signal::start, wire::encode(machine_.plan().start));
  if (has_been_used_) call_agent(trunk_, wire::Type::note_predecessor);
  if (is_paused_) call_agent(trunk_, wire::Type::stop_clock);
  arriving_.splice(arriving_.begin(), held_);
  attendant_.value().end_boot();
}

void Keeper::lose_agent() {
  if (!attendant_) return;
  if (std::exchange(has_agent_, false)) without_agent_.restart();
  awaited_.reset();
  trunk_.forget_calls();
  trunk_.speak();
  trunk_.seek(Signal::hello);
}

void Keeper::boot() {
  machine_.run();
  trunk_.set_line(machine_.line());
  trunk_.send(Signal::boot, wire::encode(machine_.plan().boot));
  await(Signal::ready, kBootPatience, "boot");
}

void Keeper::make_template() {
  boot();
  put_to_sleep(Machine::Keeping::for_template);
}

void Keeper::start() {
  has_been_used_ = machine_.has(kOwnState);
  if (attendant_) {
    const bool is_cold = !machine_.has_state();
    wake(true);
    const Computer& computer = machine_.plan().computer;
    if (has_agent_) trunk_.send(Signal::start, wire::encode(machine_.plan().start));
    if (computer.awaits_boot && !has_been_used_ && (is_cold || computer.has_agent != has_agent_))
      attendant_->begin_boot();
    return;
  }
  if (machine_.has_state()) {
    wake(true);
  } else {
    boot();
    greet(true);
  }
  if (!has_been_used_) {
    trunk_.send(Signal::start, wire::encode(machine_.plan().start));
    await(Signal::started, kBootPatience, "start its agent");
  }
}

// It runs for a moment, and a shell too, so that its first caller finds the busiest pages mapped and their
// code translated.
void Keeper::make_spare() {
  Fd rehearsal;
  if (has_agent_) {
    rehearsal = call_agent(
        trunk_, wire::Type::run,
        wire::encode(wire::Run{
            .programs = {"/bin/bash", "/bin/sh"}, .argv = {"", "-c", ":"}, .cwd = "/", .user = "root"}));
  }
  for (const auto until = Steady::now() + kSparesFirstRun; Steady::now() < until;) {
    Polls polls;
    machine_.watch(polls);
    trunk_.watch(polls);
    polls.wait(until - Steady::now());
    machine_.advance(polls);
    trunk_.advance(polls);
  }
  trunk_.close_calls();
  is_paused_ = true;
  put_to_sleep(Machine::Keeping::in_memory);
  demands_ = trunk_.demands();
}

void Keeper::greet(bool is_new_sandbox) {
  trunk_.speak(Signal::wake,
               wire::encode(trunk::Wake{.monotonic_ns = trunk::now_ns<Steady>(),
                                        .realtime_ns = trunk::now_ns<std::chrono::system_clock>(),
                                        .seed = random_hex(32),
                                        .is_new_sandbox = is_new_sandbox,
                                        .address = {machine_.link().address(), machine_.plan().gateway}}));
}

void Keeper::wake(bool is_new_sandbox) {
  machine_.run();
  trunk_.set_line(machine_.line());
  has_agent_ = !attendant_ || machine_.has_hushed_agent();
  has_agent_ ? greet(is_new_sandbox) : lose_agent();
  after_failure_ = {};
  change_at_ = Steady::now() + kQuietBeforeSleep;
}

// With nothing on the line either way, the guest can go on with a new one.
void Keeper::put_to_sleep(Machine::Keeping keeping) {
  if (!machine_.is_running()) return;
  change_at_ = Steady::now() + kAfterFailedSleep;
  const OnFailure go_on([&] {
    if (has_agent_) greet(false);
  });
  if (has_agent_) {
    trunk_.send(Signal::hush, std::to_string(++hushes_));
    trunk_.fall_silent();
    await(Signal::hushed, kHushPatience, "make ready for a snapshot");
  }
  machine_.put_to_sleep(keeping, has_agent_);
  trunk_.set_line(-1);
  watchdog_.rest();
  change_at_ = {};
}

void Keeper::serve() {
  for (;;) {
    std::optional<Steady::time_point> due = keep_time();
    Polls polls;
    machine_.watch(polls);
    trunk_.watch(polls);
    if (Steady::now() < accept_at_) {
      due = std::min(due.value_or(accept_at_), accept_at_);
    } else if (trunk_.calls() + arriving_.size() + held_.size() < kMostCalls) {
      polls.watch(machine_.fd(kListener), POLLIN);
    }
    for (const Fd& call : arriving_) polls.watch(call.get(), POLLIN);
    for (const Fd& call : held_) polls.watch(call.get(), POLLRDHUP);
    if (attendant_) attendant_->watch(polls);
    polls.wait(due ? std::optional(*due - Steady::now()) : std::nullopt);

    held_.remove_if([&](const Fd& call) { return polls.events(call.get()) != 0; });
    machine_.advance(polls);
    if (machine_.has_closed_line()) lose_agent();
    if (attendant_) attendant_->advance(polls);
    trunk_.advance(polls);
    if (polls.events(machine_.fd(kListener)) != 0) {
      Fd call(::accept4(machine_.fd(kListener), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
      if (!call) accept_at_ = Steady::now() + kAfterFailedAccept;
      if (call) arriving_.push_back(std::move(call));
    }
    arriving_.remove_if([this](Fd& call) { return dispatch(call); });
  }
}

bool Keeper::is_needed_awake() const {
  return !is_paused_ || trunk_.carries_brief_call() || !held_.empty() ||
         (attendant_ && attendant_->is_reading());
}

std::optional<Steady::time_point> Keeper::keep_time() {
  const bool is_asked = demands_ != trunk_.demands();
  if (!machine_.is_running() && !is_asked && !is_needed_awake()) return std::nullopt;
  if (machine_.is_running()) {
    if (is_asked || replies_ != trunk_.replies())
      change_at_ = std::max(change_at_, Steady::now() + kQuietBeforeSleep);
    demands_ = trunk_.demands();
    replies_ = trunk_.replies();
    auto due = watchdog_.tend(trunk_, machine_.qemu());
    if (attendant_) due = sooner(sooner(due, tend_held_calls()), attendant_->tend(is_paused_));
    if (is_needed_awake()) return due;
    if (Steady::now() < change_at_) return std::min(due.value_or(change_at_), change_at_);
  }
  if (Steady::now() < change_at_) return change_at_;
  try {
    machine_.is_running() ? put_to_sleep(Machine::Keeping::for_long) : wake(false);
  } catch (const Error& error) {
    if (is_fatal(error)) throw;
    after_failure_ = std::clamp<std::chrono::seconds>(2 * after_failure_, 1s, kAfterFailedSleep);
    change_at_ = std::max(change_at_, Steady::now() + after_failure_);
  }
  return Steady::now();
}

Error Keeper::explain(const Error& error) {
  machine_.console().drain();
  Code code = error.code();
  if (code == Code::sandbox_crashed && !has_been_used_)
    code = attendant_ && attendant_->is_booting() ? Code::boot_failed : Code::sandbox_lost;
  const Error told(code, error.what() + last_lines(machine_.console().bytes()), error.os_error());
  return code == Code::boot_failed ? told.within("the disk did not boot") : told;
}

void Keeper::leave_word(const Error& ending) {
  try {
    if (ending.code() == Code::boot_failed) {
      write_all(open_at(machine_.fd(kDirectory), kLastScreen, O_WRONLY | O_CREAT | O_TRUNC, 0600).get(),
                read_file_at(AT_FDCWD, path_of_fd(take_screenshot(machine_).get())));
    }
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the words must do.
  }
  const std::string word = wire::encode_failure(ending);
  std::ignore = ::pwrite(machine_.fd(kEndingFile), word.data(), word.size(), 0);
}

}  // namespace dsec::vm
