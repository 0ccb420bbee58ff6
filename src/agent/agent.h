#pragma once

#include <list>

#include "agent/process_call.h"
#include "agent/runners.h"
#include "agent/workers.h"

namespace dsec::agent {

// PID 1 of a sandbox: takes calls and reaps orphans, on one thread that never blocks on the sandbox.
class Agent {
 public:
  explicit Agent(bool cgroup_v1);
  [[noreturn]] void serve();

 private:
  size_t calls() const { return arriving_.size() + process_calls_.size() + workers_.count(); }
  size_t watchers() const;
  void rest();
  void turn();
  void accept();
  void reap();
  bool dispatch(Connection& connection);
  void answer(Connection& connection, const wire::Frame& request);

  Fd child_signals_;
  Runners runners_;
  Workers workers_;
  std::list<Connection> arriving_;
  std::list<std::pair<Connection, wire::Frame>> held_;  // Until the end of a pause.
  std::list<ProcessCall> process_calls_;
  Clock::time_point accept_again_;
};

}  // namespace dsec::agent
