#include "vm/keeper.h"

#include <fmt/format.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>

#include "base/on_failure.h"
#include "base/process.h"
#include "base/sockets.h"
#include "base/text.h"
#include "trunk/clocks.h"
#include "wire/messages.h"

namespace dsec::vm {
namespace {

using namespace std::chrono_literals;
using trunk::Signal;
using wire::Type;

constexpr auto kBootPatience = 300s;
constexpr auto kHushPatience = 30s;
constexpr auto kLendingPatience = 60s;
constexpr auto kQuietBeforeSleep = 3s;
constexpr auto kAfterFailedSleep = 60s;
constexpr auto kAfterFailedAccept = 50ms;
constexpr size_t kMostCalls = 6144;  // More than the agent takes. Others wait in the backlog.

// Whether it ends even while the commands are frozen, by the start of its request. Others may wait for any
// time.
bool is_brief(Type type, std::string_view request) try {
  if (type == Type::control)
    return wire::decode<wire::Control>(request).action != wire::Control::Action::wait;
  if (type == Type::read_output) return !wire::decode<wire::ReadOutput>(request).follows;
  return type != Type::run && type != Type::write_input && type != Type::connect;
} catch (const Error&) {
  return true;
}

bool is_keepers_own(Type type) {
  return type == Type::keep_network || (type >= Type::read_console && type <= Type::cut_calls);
}

// Otherwise the guest is as it was, running or asleep, and may be tried again.
bool is_fatal(const Error& error) {
  return error.code() == Code::unreadable_data || error.code() == Code::sandbox_crashed ||
         error.code() == Code::sandbox_lost;
}

// The caller may have gone.
void reply(int call, Type type, std::string_view payload = {}) {
  const std::string frame = wire::frame_bytes(type, payload);
  ::send(call, frame.data(), frame.size(), MSG_NOSIGNAL);
}

}  // namespace

Keeper::Keeper(Plan plan, std::vector<Fd> fds)
    : machine_(std::move(plan), std::move(fds)),
      watchdog_(std::chrono::microseconds(machine_.plan().patience_us)) {
  // Whoever listens is the socket's peer, which is how a restarted node finds this process.
  check(::listen(machine_.fd(kListener), SOMAXCONN), "listen for the node");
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
    trunk_.advance_line(polls);
  }
}

void Keeper::take(Signal signal, std::string_view payload) {
  if (signal == Signal::ending)
    throw Error(Code::sandbox_crashed, payload == trunk::kShutDown ? trunk::kShutDown : "its agent died");
  if (signal == Signal::started && awaited_ == signal && !payload.empty())
    throw wire::decode_failure(payload);
  if (signal == Signal::report && payload.size() <= kPage)
    std::ignore = ::pwrite(machine_.fd(kReportFile), payload.data(), payload.size(), 0);
  if (signal == awaited_ && (signal != Signal::hushed || payload == std::to_string(hushes_)))
    awaited_.reset();
}

Fd Keeper::swap_for_connection(int call) try {
  auto [ours, theirs] = make_tcp_pair();
  send_packet(call, wire::frame_bytes(Type::done), std::array{theirs.get()});
  return std::move(ours);
} catch (const Error& error) {
  reply(call, Type::failure, wire::encode_failure(error));
  return {};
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
  if (has_been_used_ || machine_.has(kBaseState)) {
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
  greet(is_new_sandbox);
  after_failure_ = {};
  change_at_ = Steady::now() + kQuietBeforeSleep;
}

// With nothing on the line either way, the guest can go on with a new one.
void Keeper::put_to_sleep(Machine::Keeping keeping) {
  if (!machine_.is_running()) return;
  change_at_ = Steady::now() + kAfterFailedSleep;
  trunk_.send(Signal::hush, std::to_string(++hushes_));
  trunk_.fall_silent();
  const OnFailure go_on([&] { greet(false); });
  await(Signal::hushed, kHushPatience, "make ready for a snapshot");
  machine_.put_to_sleep(keeping);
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
    } else if (trunk_.calls() + arriving_.size() < kMostCalls) {
      polls.watch(machine_.fd(kListener), POLLIN);
    }
    for (const Fd& call : arriving_) polls.watch(call.get(), POLLIN);
    polls.wait(due ? std::optional(*due - Steady::now()) : std::nullopt);

    machine_.advance(polls);
    trunk_.advance(polls);
    if (polls.events(machine_.fd(kListener)) != 0) {
      Fd call(::accept4(machine_.fd(kListener), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
      if (!call) accept_at_ = Steady::now() + kAfterFailedAccept;
      if (call) arriving_.push_back(std::move(call));
    }
    arriving_.remove_if([this](Fd& call) { return dispatch(call); });
  }
}

bool Keeper::is_needed_awake() const { return !is_paused_ || trunk_.carries_brief_call(); }

std::optional<Keeper::Steady::time_point> Keeper::keep_time() {
  const bool is_asked = demands_ != trunk_.demands();
  if (!machine_.is_running() && !is_asked && !is_needed_awake()) return std::nullopt;
  if (machine_.is_running()) {
    if (is_asked || replies_ != trunk_.replies())
      change_at_ = std::max(change_at_, Steady::now() + kQuietBeforeSleep);
    demands_ = trunk_.demands();
    replies_ = trunk_.replies();
    const auto due = watchdog_.tend(trunk_, machine_.qemu());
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

// False until the call has said what it is.
bool Keeper::dispatch(Fd& call) {
  wire::HeaderBytes header{};
  std::array<char, kKiB> start{};
  const ssize_t count = ::recv(call.get(), start.data(), start.size(), MSG_PEEK);
  if (count < std::ssize(header)) return count >= 0 || errno != EAGAIN;
  const auto type = static_cast<Type>(start[1]);
  try {
    if (is_keepers_own(type) || (type == Type::stop_clock && !machine_.is_running())) {
      std::ignore = ::read(call.get(), header.data(), header.size());
      answer(call.get(), type);
      return true;
    }
    if (!machine_.is_running()) wake(false);
  } catch (const Error& error) {
    if (is_fatal(error)) throw;
    const Error told = explain(error);
    const bool is_for_agent =
        !is_keepers_own(type);  // Which never says this, so the node knows whose failure it is.
    reply(call.get(), Type::failure,
          wire::encode_failure(
              is_for_agent ? Error(Code::unavailable, told.what()).within("it can't wake yet") : told));
    return true;
  }
  if (type == Type::stop_clock || type == Type::start_clock) is_paused_ = type == Type::stop_clock;
  has_been_used_ =
      has_been_used_ || type == Type::run || type == Type::write_file || type == Type::write_tree;
  trunk_.carry(std::move(call), type,
               is_brief(type, std::string_view(start.data(), count).substr(header.size())));
  return true;
}

void Keeper::answer(int call, Type type) {
  if (type == Type::keep_network)
    return reply(call, Type::done, wire::encode(wire::KeptNetwork{machine_.link().name_space()}));
  if (type == Type::read_console) return reply(call, Type::done, machine_.console().bytes());
  if (type == Type::capture) return lend_files(call);
  if (type == Type::cut_calls) return trunk_.close_calls();
  if (type == Type::sleep && is_paused_) put_to_sleep(Machine::Keeping::for_long);
  if (type == Type::follow_link) {
    machine_.link().follow(machine_.plan().gateway);
    trunk_.send(Signal::address,
                wire::encode(trunk::Address{machine_.link().address(), machine_.plan().gateway}));
  }
  reply(call, Type::done);
}

void Keeper::lend_files(int call) {
  put_to_sleep(Machine::Keeping::for_forks);
  set_nonblocking(call, false);
  reply(call, Type::done);
  send_bundle(call, wire::encode(machine_.plan()), machine_.piece_files());
  wait_readable(call, kLendingPatience);
}

Error Keeper::explain(const Error& error) {
  machine_.console().drain();
  const bool is_innocent = error.code() == Code::sandbox_crashed && !has_been_used_;
  return {is_innocent ? Code::sandbox_lost : error.code(),
          error.what() + last_lines(machine_.console().bytes()), error.os_error()};
}

void Keeper::leave_word(const Error& ending) const {
  const std::string word = wire::encode_failure(ending);
  std::ignore = ::pwrite(machine_.fd(kEndingFile), word.data(), word.size(), 0);
}

}  // namespace dsec::vm
