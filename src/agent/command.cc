#include "agent/command.h"

#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "agent/launch.h"
#include "base/process.h"

namespace dsec::agent {
namespace {

constexpr size_t kMaxTerminalBytes = kMiB;  // More than the kernel buffers for one.
constexpr size_t kTerminalReadBytes = 4 * kKiB;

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

// Returns how many of `held` bytes were past the allowance.
size_t record_from(int pipe, size_t held, size_t piece, Process& process, size_t stream) {
  while (held > 0 && process.allowance(stream) > 0) {
    const std::string bytes = take_from(pipe, std::min({held, piece, process.allowance(stream)}));
    if (bytes.empty()) return 0;  // A command can read its own pipe.
    held -= bytes.size();
    process.record(stream, bytes);
  }
  return held;
}

}  // namespace

Command::Command(std::shared_ptr<Process> process, const wire::Run& run, Facilities& facilities)
    : process_(std::move(process)),
      recipient_(process_.get()),
      facilities_(facilities),
      linger_(run.rows > 0 ? 0 : run.linger_us),
      revival_(run.revives ? std::make_unique<wire::Run>(run) : nullptr) {
  try {
    start(run);
  } catch (const std::exception&) {
    fail(current_error());
  }
}

void Command::start(const wire::Run& run) {
  oom_before_ = facilities_.oom.counts();
  const int network = facilities_.network.hold();
  Wiring wiring = make_wiring(run, facilities_.drains.null());
  if (group_.empty()) group_ = facilities_.groups.acquire();
  Launched launched = launch(run, wiring.theirs, facilities_.groups, group_, network);
  pid_ = launched.pid;
  status_.reset();
  failure_ = std::move(launched.failure);
  ends_ = std::move(wiring.ours);
  process_->input = std::move(ends_.input);
  process_->begin(pid_);
}

void Command::watch(PollSet& polls) {
  if (is_over()) return polls.wake_at(Clock::now());
  for (size_t stream = 0; stream < ends_.outputs.size(); ++stream) {
    if (recipient_ == nullptr || recipient_->make_room(stream))
      polls.watch(ends_.outputs.at(stream).get(), POLLIN);
  }
  // An awaited command's caller hears of a bad start with its end, which spares a turn.
  if (process_->kind() != wire::ProcessKind::command) polls.watch(failure_.get(), POLLIN);
  if (!lingers_until_) return process_->watch(polls);
  polls.wake_at(process_->was_killed_on_request() ? Clock::now() : *lingers_until_);
}

void Command::reaped(pid_t pid, int status) {
  if (pid == pid_ && !status_) status_ = status;
}

// Its start has no timeout, so that would hold its caller for ever.
void Command::stopped(pid_t pid) {
  if (pid != pid_ || is_over() || process_->kind() == wire::ProcessKind::command) return;
  if (failure_ && !wait_readable(failure_.get(), {})) {
    fail(Error(Code::sandbox_interfered, "a command stopped the new process before its program ran"));
  }
}

void Command::advance(const PollSet& polls) {
  try {
    if (!is_over()) step(polls);
  } catch (const std::exception&) {
    fail(current_error());
  }
}

void Command::step(const PollSet& polls) {
  if (polls.events(failure_.get()) != 0) check_start();
  for (size_t stream = 0; stream < ends_.outputs.size(); ++stream) {
    const short events = polls.events(ends_.outputs.at(stream).get());
    if ((events & POLLIN) != 0) {
      take_output(stream);
    } else if (events != 0) {
      ends_.outputs.at(stream).reset();
    }
  }
  if (status_ && !killed_at_) return follow_exit();
  if (!process_->update_doom()) return;

  if (!killed_at_) killed_at_ = Clock::now();
  if (!status_) ::kill(pid_, SIGKILL);  // It may not have joined its group yet.
  facilities_.groups.kill(group_);
  if ((status_ && facilities_.groups.is_empty(group_)) || Clock::now() > *killed_at_ + kKillPatience)
    conclude();
}

// Its timeout no longer counts. A script that writes through `tee` has exited before its last lines come.
void Command::follow_exit() {
  if (revive()) return;
  if (!lingers_until_) lingers_until_ = Clock::now() + linger_;
  const bool may_get_more =
      std::ranges::any_of(ends_.outputs, [](const Fd& output) { return output.get() >= 0; });
  if (!may_get_more || Clock::now() >= *lingers_until_ || process_->was_killed_on_request()) conclude();
}

bool Command::revive() {
  const int status = status_.value();
  constexpr std::array kSentToEnd{SIGHUP, SIGINT, SIGKILL, SIGTERM};
  if (!revival_ || !WIFSIGNALED(status) || std::ranges::count(kSentToEnd, WTERMSIG(status)) == 0 ||
      process_->was_signalled_on_request() || process_->was_killed_on_request())
    return false;
  redirect_output(recipient_);
  start(*revival_);
  return true;
}

void Command::check_start() {
  if (!failure_) return;
  if (const std::string reason = take_from(failure_.get(), bytes_in(failure_.get())); !reason.empty()) {
    throw wire::decode_failure(reason);
  }
  failure_.reset();
  process_->note_started();
}

void Command::take_output(size_t stream) {
  const int source = ends_.outputs.at(stream).get();
  if (source < 0) return;
  if (ends_.terminal) {  // It can't say how much it holds.
    record_from(source, kMaxTerminalBytes, kTerminalReadBytes, *process_, stream);
    return;
  }
  if (recipient_ != nullptr) {
    if (record_from(source, bytes_in(source), wire::kMaxPayloadBytes, *recipient_, stream) == 0) return;
    recipient_->note_truncated();
  }
  facilities_.drains.discard(source);
}

void Command::redirect_output(Process* recipient) {
  for (size_t stream = 0; stream < ends_.outputs.size(); ++stream) take_output(stream);
  recipient_ = recipient;
}

void Command::conclude() {
  check_start();
  redirect_output(nullptr);
  for (Fd& output : ends_.outputs) {
    if (!ends_.terminal) facilities_.drains.adopt(std::move(output));
  }
  // Some kernels kill whatever is cloned into a cgroup that was once killed.
  const std::string group = std::exchange(group_, {});
  if (!(killed_at_ ? facilities_.groups.discard(group) : facilities_.groups.release(group))) {
    process_->leftovers = group;
  }
  if (killed_at_) return process_->end_as_killed();

  const int status = status_.value();
  wire::Exit exit{WEXITSTATUS(status), wire::Outcome::exited};
  if (WIFSIGNALED(status)) exit = {128 + WTERMSIG(status), wire::Outcome::signaled};
  facilities_.oom.explain(exit, oom_before_);
  process_->end(exit);
}

void Command::fail(const Error& error) {
  if (pid_ > 0 && !status_) ::kill(pid_, SIGKILL);
  if (!group_.empty() && !facilities_.groups.discard(group_)) process_->leftovers = group_;
  process_->fail(error);
}

}  // namespace dsec::agent
