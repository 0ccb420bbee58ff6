#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "agent/command.h"

namespace dsec::agent {

// A kept shell. Its commands run in turn, each as a Process of its own.
class Shell {
 public:
  Shell(std::shared_ptr<Process> process, const wire::Run& run, Facilities& facilities);

  const Process& process() const { return command_.process(); }
  void enqueue(std::shared_ptr<Process> process, std::string text);

  void watch(PollSet& polls);
  void advance(const PollSet& polls);
  void reaped(pid_t pid, int status) { command_.reaped(pid, status); }
  void stopped(pid_t pid) { command_.stopped(pid); }
  void enlist() const { command_.enlist(); }
  bool is_over() const { return command_.is_over() && !job_ && waiting_.empty(); }

 private:
  struct Job {
    std::shared_ptr<Process> process;
    std::string text;
    std::vector<pid_t> elders;  // Background jobs of earlier commands.
    OomLedger::Counts oom_before;
    bool has_begun = false;
    std::optional<Clock::time_point> aborted_at;
    Clock::time_point hopeful_at;  // Patience with the shell counts from here.
    Clock::duration cpu_at_abort{};
    Clock::time_point next_interrupt;
    unsigned interrupts = 0;
  };

  void step(const PollSet& polls);
  void start_next();
  void say(std::string_view line);
  void listen();
  void abort(Job& job);
  bool prepare_to_interrupt(const Job& job);
  bool is_starved(const Job& job) const;
  std::vector<pid_t> offspring_of(const Job& job) const;
  bool kill_offspring(const Job& job) const;
  void finish(wire::Exit exit);
  void end_jobs();

  Command command_;
  Facilities& facilities_;
  Fd channel_;
  std::string heard_;
  uint64_t serial_ = 0;        // Only a report with the latest one counts.
  std::optional<int> status_;  // From that report.
  int last_status_ = 0;
  std::optional<Job> job_;
  std::deque<Job> waiting_;
  bool is_dying_ = false;
};

// Why a command can't run in a shell that has ended.
Error error_of_ended_shell(const Process& shell);

}  // namespace dsec::agent
