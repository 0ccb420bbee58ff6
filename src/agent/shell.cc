#include "agent/shell.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <map>

#include "agent/shell_script.h"
#include "agent/surroundings.h"
#include "base/files.h"
#include "base/text.h"

namespace dsec::agent {
namespace {

using namespace std::chrono_literals;

constexpr size_t kMaxHeardBytes = 4 * kKiB;
constexpr auto kFirstInterruptInterval = 20ms;
constexpr auto kFirstIntervalInGuest = 150ms;  // An emulated shell would still be in the probe.
constexpr auto kCpuToReturn = 100ms;
constexpr auto kCpuToReport = 10ms;
constexpr auto kLongestStarvation = 10min;

// 0 if it has gone.
pid_t parent_of(pid_t pid) {
  try {
    return static_cast<pid_t>(read_number_at(AT_FDCWD, "/proc/" + std::to_string(pid) + "/status", "PPid:"));
  } catch (const Error&) {
    return 0;
  }
}

bool is_in_state(pid_t pid, char state) {
  try {
    return read_file_at(AT_FDCWD, "/proc/" + std::to_string(pid) + "/status")
               .find(std::string("\nState:\t") + state) != std::string::npos;
  } catch (const Error&) {
    return false;
  }
}

Clock::duration cpu_time_of(pid_t pid) {
  clockid_t clock = 0;
  timespec time{};
  if (::clock_getcpuclockid(pid, &clock) == 0) ::clock_gettime(clock, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

}  // namespace

Error error_of_ended_shell(const Process& shell) {
  if (shell.failure()) return *shell.failure();
  const std::string name = "the shell " + quote(shell.id());
  if (shell.was_killed_on_request())
    return Error(Code::shell_ended, name + " was closed").blamed_on(Fault::request);
  return {Code::shell_ended,
          name + " has ended, with code " + std::to_string(shell.exit().exit_code) + "; open another"};
}

Shell::Shell(std::shared_ptr<Process> process, const wire::Run& run, Facilities& facilities)
    : command_(std::move(process), run, facilities),
      facilities_(facilities),
      channel_(std::move(command_.process().input)) {
  command_.redirect_output(nullptr);
  say(shell_greeting());
}

void Shell::enqueue(std::shared_ptr<Process> process, std::string text) {
  waiting_.push_back({std::move(process), std::move(text)});
  advance({});
}

void Shell::watch(PollSet& polls) {
  command_.watch(polls);
  polls.watch(channel_.get(), POLLIN);
  if (job_) job_->process->watch(polls);
  for (const Job& job : waiting_) job.process->watch(polls);
}

void Shell::advance(const PollSet& polls) {
  std::erase_if(waiting_, [](const Job& job) {
    if (job.process->update_doom()) job.process->end_as_killed();
    return job.process->has_ended();
  });
  try {
    step(polls);
  } catch (const std::exception&) {
    command_.fail(current_error());
  }
  if (command_.is_over()) end_jobs();
}

void Shell::step(const PollSet& polls) {
  if (polls.events(channel_.get()) != 0) listen();
  if (job_ && status_ && !job_->aborted_at) finish({*status_, wire::Outcome::exited});
  command_.advance(polls);
  if (command_.is_over()) return;
  if (job_ && job_->process->update_doom()) abort(*job_);
  if (!job_ && !waiting_.empty() && !is_dying_) start_next();
}

void Shell::start_next() {
  Job& job = job_.emplace(std::move(waiting_.front()));
  waiting_.pop_front();
  job.elders = facilities_.groups.members(command_.group());
  std::erase(job.elders, command_.pid());
  job.oom_before = facilities_.oom.counts();
  check(::lseek(command_.script(), 0, SEEK_SET), "pass the command");
  check(::ftruncate(command_.script(), 0), "pass the command");
  write_all(command_.script(), shell_script(++serial_, std::exchange(job.text, {}), last_status_));
  command_.redirect_output(job.process.get());
  job.process->begin(0);
  job.process->note_started();
  say(kRunShellScript);
}

// The lines are few and short, so only a shell that has stopped reading can miss one.
void Shell::say(std::string_view line) {
  if (::write(channel_.get(), line.data(), line.size()) < 0 && errno != EAGAIN) channel_.reset();
}

void Shell::listen() {
  std::array<char, kMaxHeardBytes> buffer;
  const ssize_t count = ::read(channel_.get(), buffer.data(), buffer.size());
  if (count == 0 || (count < 0 && errno != EAGAIN)) channel_.reset();
  heard_.append(buffer.data(), std::max<ssize_t>(count, 0));
  for (size_t end = 0; (end = heard_.find('\n')) != std::string::npos; heard_.erase(0, end + 1)) {
    const auto report = parse_shell_report(std::string_view(heard_).substr(0, end));
    if (!report || !job_ || report->serial != serial_) continue;
    if (report->status) {
      status_ = report->status;
    } else if (!std::exchange(job_->has_begun, true)) {
      say(shell_probe(serial_));
    }
  }
  if (heard_.size() > kMaxHeardBytes) heard_.clear();
}

// Ends the job's processes, and brings the shell back to its prompt. One that won't come is killed.
void Shell::abort(Job& job) {
  const auto now = Clock::now();
  if (!job.aborted_at) {
    job.aborted_at = now;
    job.hopeful_at = now;
    job.cpu_at_abort = cpu_time_of(command_.pid());
    command_.redirect_output(nullptr);  // Or the shell's remarks on the kill would be in the result.
  }
  // Time in which its neighbours keep it from a core doesn't count against it.
  if (now > job.hopeful_at + kKillPatience / 4 && now < *job.aborted_at + kLongestStarvation &&
      is_starved(job))
    job.hopeful_at = now;
  if (now > job.hopeful_at + kKillPatience) {
    is_dying_ = true;
    ::kill(command_.pid(), SIGKILL);
    kill_offspring(job);
    return finish({});
  }
  if (!job.has_begun) return;  // It may not have its trap yet.
  if (job.interrupts == 0 && !status_ && !prepare_to_interrupt(job)) return;
  // The signals go first, so that the shell runs nothing more when its child dies.
  if (!status_ && now >= job.next_interrupt) {
    // Every other time only the probe: a trap that dash runs at its prompt takes the next line with it.
    if (job.interrupts++ % 2 == 0) {
      // BusyBox jumps out of its handler for SIGINT, and hangs if it was taking a lock of libc's. So a shell
      // that computes gets only the trap at first.
      // With SIGINT before the other signal, bash can crash in a redirection that waits.
      const bool gets_both = now > job.hopeful_at + kKillPatience / 2 || !is_in_state(command_.pid(), 'R');
      ::kill(command_.pid(), kShellAbortSignal);
      if (gets_both) ::kill(command_.pid(), SIGINT);
      ::kill(command_.pid(), SIGCONT);
      ++serial_;
    }
    say(shell_probe(serial_));
    job.next_interrupt = now + (has_own_kernel() ? kFirstIntervalInGuest : kFirstInterruptInterval) +
                         (now - job.hopeful_at) / 2;
  }
  if (!kill_offspring(job) && status_) finish({});
}

// Bash can crash if it is interrupted in the probe, which follows the command at once. So this is false while
// the command may just have ended.
bool Shell::prepare_to_interrupt(const Job& job) {
  if (!offspring_of(job).empty()) {
    ::kill(command_.pid(), SIGSTOP);  // Or its child could end before the signals come.
    if (!offspring_of(job).empty()) return true;
    ::kill(command_.pid(), SIGCONT);
    return false;
  }
  const bool is_busy = is_in_state(command_.pid(), 'R') || is_in_state(command_.pid(), 'D');
  if (is_busy && cpu_time_of(command_.pid()) < job.cpu_at_abort + kCpuToReport) return false;
  listen();
  return true;
}

bool Shell::is_starved(const Job& job) const {
  if (cpu_time_of(command_.pid()) > job.cpu_at_abort + kCpuToReturn) return false;
  // A child that was killed needs a core too, before the shell can hear of it.
  return std::ranges::any_of(facilities_.groups.members(command_.group()), [&](pid_t pid) {
    const bool is_awaited = parent_of(pid) == command_.pid() && std::ranges::count(job.elders, pid) == 0;
    return (pid == command_.pid() || is_awaited) && is_in_state(pid, 'R');
  });
}

std::vector<pid_t> Shell::offspring_of(const Job& job) const {
  std::map<pid_t, bool> is_spared{{0, false}, {1, false}, {command_.pid(), false}};
  for (const pid_t elder : job.elders) is_spared[elder] = true;
  std::vector<pid_t> offspring;
  for (const pid_t pid : facilities_.groups.members(command_.group())) {
    // Each process is looked up once, however deep the tree.
    std::vector<pid_t> line;
    pid_t ancestor = pid;
    while (!job.elders.empty() && is_spared.emplace(ancestor, false).second) {
      line.push_back(std::exchange(ancestor, parent_of(ancestor)));
    }
    for (const pid_t descendant : line) is_spared[descendant] = is_spared[ancestor];
    if (pid != command_.pid() && !is_spared[pid]) offspring.push_back(pid);
  }
  return offspring;
}

// False if there is none.
bool Shell::kill_offspring(const Job& job) const {
  const std::vector<pid_t> offspring = offspring_of(job);
  for (const pid_t pid : offspring) ::kill(pid, SIGKILL);
  return !offspring.empty();
}

void Shell::finish(wire::Exit exit) {
  command_.redirect_output(nullptr);
  const Job job = std::move(job_.value());
  job_.reset();
  status_.reset();
  try {
    if (!job.aborted_at) facilities_.oom.explain(exit, job.oom_before);
    job.aborted_at ? job.process->end_as_killed() : job.process->end(exit);
  } catch (const std::exception&) {
    job.process->fail(current_error());
  }
  last_status_ = job.process->exit().exit_code;
}

void Shell::end_jobs() {
  listen();  // It may have begun the job and ended since the poll.
  if (job_ && job_->aborted_at) {
    job_->process->end_as_killed();
  } else if (job_ && job_->has_begun && !process().failure()) {
    job_->process->end(process().exit());
  } else if (job_) {
    job_->process->fail(error_of_ended_shell(process()));
  }
  job_.reset();
  for (const Job& job : waiting_) job.process->fail(error_of_ended_shell(process()));
  waiting_.clear();
}

}  // namespace dsec::agent
