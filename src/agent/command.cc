#include "agent/command.h"

#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

namespace dsec::agent {
namespace {

using namespace std::chrono_literals;

constexpr int kKilledCode = 128 + SIGKILL;
constexpr auto kKillInterval = 2ms;
constexpr auto kKillPatience = 5s;  // A process can be stuck in the kernel.

// Takes up to `most` bytes of what the pipe holds now.
std::string take_from(int pipe, size_t most) {
  std::string bytes(most, '\0');
  bytes.resize(std::max<ssize_t>(::read(pipe, bytes.data(), most), 0));
  return bytes;
}

size_t bytes_in(int pipe) {
  int count = 0;
  check(::ioctl(pipe, FIONREAD, &count), "measure a pipe");
  return count;
}

}  // namespace

Command::Command(Connection connection, const wire::Run& run, Facilities& facilities)
    : connection_(std::move(connection)), facilities_(facilities) {
  try {
    oom_before_ = facilities_.oom.counts();
    const int network = facilities_.network.hold();
    group_ = facilities_.groups.acquire();
    started_ = Clock::now();
    Launched launched = launch(run, facilities_.groups, group_, network, facilities_.drains.null());
    pid_ = launched.pid;
    failure_ = std::move(launched.failure);
    input_ = std::move(launched.input);
    input_is_coming_ = run.has_stdin;
    outputs_[0].pipe = std::move(launched.output);
    outputs_[1].pipe = std::move(launched.error_output);
    for (Output& output : outputs_) output.allowance = run.max_output;
    if (run.timeout_us != wire::kUnlimited) deadline_ = started_ + std::chrono::microseconds(run.timeout_us);
  } catch (const std::exception&) {
    fail(current_error());
  }
}

void Command::watch(PollSet& polls) const {
  const bool wants_input = !concluded_ && input_is_coming_ && pending_input_.empty();
  polls.watch(connection_.fd(), (wants_input ? POLLIN : 0) | (connection_.has_queued() ? POLLOUT : 0));
  if (concluded_) return;
  if (!pending_input_.empty()) polls.watch(input_.get(), POLLOUT);
  if (!connection_.has_queued()) {
    for (const Output& output : outputs_) polls.watch(output.pipe.get(), POLLIN);
  }
  if (killed_at_) {
    polls.wake_at(Clock::now() + kKillInterval);
  } else if (deadline_) {
    polls.wake_at(*deadline_);
  }
}

void Command::reaped(pid_t pid, int status) {
  if (pid == pid_ && !status_) status_ = status;
}

void Command::advance(const PollSet& polls) {
  if ((polls.events(connection_.fd()) & (POLLHUP | POLLERR)) != 0) connection_.close();
  try {
    if (!concluded_) step(polls);
  } catch (const std::exception&) {
    fail(current_error());
  }
  connection_.flush();
  if (!concluded_ && !connection_.is_open() && !killed_at_) deadline_ = Clock::now();
}

void Command::step(const PollSet& polls) {
  relay_input(polls);
  for (Output& output : outputs_) {
    const short events = polls.events(output.pipe.get());
    if ((events & POLLIN) != 0) relay_output(output);
    if (events == POLLHUP) output.pipe.reset();
  }
  if (status_ && !killed_at_) return conclude();
  if (!deadline_ || Clock::now() < *deadline_) return;

  kill();
  if ((status_ && facilities_.groups.is_empty(group_)) || Clock::now() > *killed_at_ + kKillPatience)
    conclude();
}

void Command::relay_input(const PollSet& polls) {
  if (pending_input_.empty() && (polls.events(connection_.fd()) & POLLIN) != 0) {
    if (auto frame = connection_.receive(wire::kMaxPayloadBytes)) {
      input_is_coming_ = frame->type == wire::Type::data;
      pending_input_ = std::move(frame->payload);
    }
  }
  if (!pending_input_.empty()) {
    const ssize_t count = ::write(input_.get(), pending_input_.data(), pending_input_.size());
    // A command is free to close its stdin early.
    if (count >= 0 || errno != EAGAIN) pending_input_.erase(0, count < 0 ? std::string::npos : count);
  }
  if (!input_is_coming_) input_.reset();
}

void Command::relay_output(Output& output) {
  size_t held = bytes_in(output.pipe.get());
  while (held > 0 && output.allowance > 0) {
    const std::string bytes =
        take_from(output.pipe.get(), std::min({held, output.allowance, wire::kMaxPayloadBytes}));
    if (bytes.empty()) return;  // A command can read its own pipe.
    held -= bytes.size();
    output.allowance -= bytes.size();
    connection_.queue(output.type, bytes);
  }
  if (held == 0) return;
  truncated_ = true;
  facilities_.drains.discard(output.pipe.get());
}

void Command::kill() {
  if (!killed_at_) killed_at_ = Clock::now();
  if (!status_) ::kill(pid_, SIGKILL);  // It may not have joined its group yet.
  facilities_.groups.kill(group_);
}

void Command::conclude() {
  if (const std::string reason = take_from(failure_.get(), bytes_in(failure_.get())); !reason.empty()) {
    throw wire::decode_failure(reason);
  }
  for (Output& output : outputs_) {
    if (output.pipe) relay_output(output);
    facilities_.drains.adopt(std::move(output.pipe));
  }
  const wire::Exit exit = describe_exit();
  // Some kernels kill whatever is cloned into a cgroup that was once killed.
  killed_at_ ? facilities_.groups.discard(group_) : facilities_.groups.release(group_);
  connection_.queue(wire::Type::exit, wire::encode(exit));
  input_.reset();
  concluded_ = true;
}

void Command::fail(const Error& error) {
  if (pid_ > 0 && !status_) ::kill(pid_, SIGKILL);
  if (!group_.empty()) facilities_.groups.discard(group_);
  connection_.queue(wire::Type::failure, wire::encode_failure(error));
  concluded_ = true;
}

wire::Exit Command::describe_exit() {
  const auto duration = killed_at_.value_or(Clock::now()) - started_;
  wire::Exit exit{.exit_code = kKilledCode,
                  .outcome = wire::Outcome::timed_out,
                  .truncated = truncated_,
                  .duration_us = static_cast<uint64_t>(duration / 1us)};
  if (killed_at_) return exit;

  const bool signaled = WIFSIGNALED(*status_);
  exit.exit_code = signaled ? 128 + WTERMSIG(*status_) : WEXITSTATUS(*status_);
  exit.outcome = signaled ? wire::Outcome::signaled : wire::Outcome::exited;
  // The victim may have been a child, whose loss the command reports in its own way.
  if (exit.exit_code != 0 && facilities_.oom.host_has_killed(oom_before_)) {
    throw Error(Code::host_out_of_memory,
                "the host ran out of memory, and killed a process of a sandbox that was within its limit");
  }
  // A shell whose last command was killed exits with the same code.
  if (exit.exit_code == kKilledCode && facilities_.oom.claim(oom_before_))
    exit.outcome = wire::Outcome::out_of_memory;
  return exit;
}

}  // namespace dsec::agent
