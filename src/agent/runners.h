#pragma once

#include <list>
#include <memory>

#include "agent/command.h"
#include "agent/process_table.h"
#include "agent/shell.h"

namespace dsec::agent {

// All that runs in a sandbox on a caller's word, whether or not the caller is still there.
class Runners {
 public:
  explicit Runners(bool cgroup_v1);

  ProcessTable& table() { return table_; }
  Network& network() { return facilities_.network; }

  // Starts the process of a `run` call, unless it resumes one.
  std::shared_ptr<Process> run(const wire::Run& run);

  // One round of killing what an ended process left running. True when none of that is left.
  bool purge(const Process& process);
  bool purge_all();  // The same for all processes, ended or not.

  // So that a freeze finds the commands that are only just starting, too.
  void enlist_all() const;

  void watch(PollSet& polls);
  void advance(const PollSet& polls);
  void reaped(pid_t pid, int status);
  void stopped(pid_t pid);

 private:
  void run_in_shell(const std::shared_ptr<Process>& process, const wire::Run& run);

  Facilities facilities_;
  ProcessTable table_;
  std::list<Command> commands_;
  std::list<Shell> shells_;
};

}  // namespace dsec::agent
