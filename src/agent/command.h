#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>

#include "agent/command_groups.h"
#include "agent/drains.h"
#include "agent/network.h"
#include "agent/oom_ledger.h"
#include "agent/process.h"
#include "agent/wiring.h"

namespace dsec::agent {

// What all the commands of a sandbox share.
struct Facilities {
  CommandGroups groups;
  OomLedger oom;
  Drains drains;
  Network network;
};

// A program, from the fork to its end, which comes when it exits, and waits for its pipes only if it lingers.
// All that happens is written to its Process, a failure to start too.
class Command {
 public:
  Command(std::shared_ptr<Process> process, const wire::Run& run, Facilities& facilities);

  void watch(PollSet& polls);
  void advance(const PollSet& polls);
  void reaped(pid_t pid, int status);  // Both ignore other processes.
  void stopped(pid_t pid);
  bool is_over() const { return process_->has_ended(); }
  void enlist() const {
    if (failure_ && !status_) facilities_.groups.enlist(group_, pid_);
  }

  // For a kept shell. What has been written so far goes where it belonged, and the rest goes to
  // `recipient`, or nowhere.
  void redirect_output(Process* recipient);
  void fail(const Error& error);
  Process& process() const { return *process_; }
  pid_t pid() const { return pid_; }
  const std::string& group() const { return group_; }
  int script() const { return ends_.script.get(); }

 private:
  void start(const wire::Run& run);
  void follow_exit();
  bool revive();
  void step(const PollSet& polls);
  void check_start();
  void take_output(size_t stream);
  void conclude();

  std::shared_ptr<Process> process_;
  Process* recipient_;
  Facilities& facilities_;
  std::string group_;
  pid_t pid_ = 0;
  Fd failure_;
  Wiring::Ours ends_;

  OomLedger::Counts oom_before_;
  std::optional<Clock::time_point> killed_at_;
  std::optional<int> status_;
  std::chrono::microseconds linger_;
  std::optional<Clock::time_point> lingers_until_;
  std::unique_ptr<const wire::Run> revival_;
};

}  // namespace dsec::agent
