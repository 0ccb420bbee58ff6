#include "agent/runners.h"

#include <algorithm>

#include "base/text.h"
#include "wire/agent_start.h"

namespace dsec::agent {

Runners::Runners(bool cgroup_v1)
    : facilities_{CommandGroups(cgroup_v1), OomLedger(cgroup_v1), {}, {}}, table_(wire::kSpoolFd) {}

std::shared_ptr<Process> Runners::run(const wire::Run& run) {
  const auto [process, is_new] = table_.admit(run);
  if (!is_new) return process;
  try {
    if (!run.shell.empty()) {
      run_in_shell(process, run);
    } else if (run.kind == wire::ProcessKind::shell) {
      shells_.emplace_back(process, run, facilities_);
    } else {
      commands_.emplace_back(process, run, facilities_);
    }
  } catch (const std::exception&) {
    process->fail(current_error());
  }
  return process;
}

void Runners::run_in_shell(const std::shared_ptr<Process>& process, const wire::Run& run) {
  const auto wanted = table_.find(run.shell);
  if (wanted->kind() != wire::ProcessKind::shell) {
    throw Error(Code::invalid_argument, "process " + quote(run.shell) + " is not a kept shell");
  }
  if (wanted->has_ended()) throw error_of_ended_shell(*wanted);
  const auto shell =
      std::ranges::find_if(shells_, [&](const Shell& one) { return &one.process() == wanted.get(); });
  shell->enqueue(process, run.script);
}

bool Runners::purge(const Process& process) { return facilities_.groups.purge(process.leftovers); }

bool Runners::purge_all() {
  table_.kill_all();
  return facilities_.groups.purge_all() && commands_.empty() && shells_.empty();
}

void Runners::enlist_all() const {
  for (const Command& command : commands_) command.enlist();
  for (const Shell& shell : shells_) shell.enlist();
}

void Runners::watch(PollSet& polls) {
  for (Command& command : commands_) command.watch(polls);
  for (Shell& shell : shells_) shell.watch(polls);
  facilities_.drains.watch(polls);
  facilities_.network.watch(polls);
  table_.watch(polls);
}

void Runners::advance(const PollSet& polls) {
  facilities_.drains.advance(polls);
  facilities_.network.advance();
  for (Command& command : commands_) command.advance(polls);
  for (Shell& shell : shells_) shell.advance(polls);
  commands_.remove_if([](const Command& command) { return command.is_over(); });
  shells_.remove_if([](const Shell& shell) { return shell.is_over(); });
}

void Runners::stopped(pid_t pid) {
  for (Command& command : commands_) command.stopped(pid);
  for (Shell& shell : shells_) shell.stopped(pid);
}

void Runners::reaped(pid_t pid, int status) {
  for (Command& command : commands_) command.reaped(pid, status);
  for (Shell& shell : shells_) shell.reaped(pid, status);
}

}  // namespace dsec::agent
