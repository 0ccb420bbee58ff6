#pragma once

#include "rollout/conversation.h"

namespace dsec::rollout {

class Job;

// One run of a rollout, in sandboxes of its own: it is the ready-made worker, or it starts the user's. Each
// step has a key, so after a restart of the node it simply runs again.
class Attempt {
 public:
  Attempt(Workshop& shop, Job& job, const Record& record, Conversation& conversation,
          async::Cancellation& cancellation);

  // Never throws. The error is Code::preempted where another attempt would be worth making. `room` is in the
  // quotas, if that has been waited for already.
  async::Task<Ending> run(iam::Ledger::Charge room, const std::function<void()>& on_start);

  const std::string& sandbox_id() const { return sandbox_; }
  const std::string& worker_id() const { return worker_; }  // Empty for the ready-made one.

 private:
  async::Task<> start_sandboxes();
  async::Task<> try_to_start();
  void keep_from_idling();
  async::Task<> await_job();
  async::Task<journal::Outcome> run_command(const std::string& where);
  async::Task<std::optional<Error>> find_outside_cause(bool has_failed);
  async::Task<> work(Ending& ending);
  async::Task<> grade(Ending& ending);
  async::Task<> follow_worker(Ending& ending);

  Workshop& shop_;
  Job& job_;
  const Record& record_;
  Conversation& conversation_;
  async::Cancellation& cancellation_;
  std::string id_;
  std::string sandbox_;
  std::string worker_;
  iam::Ledger::Charge room_;
  std::shared_ptr<node::Sandbox> kept_;
  std::optional<node::Sandbox::Activity> activity_;
};

}  // namespace dsec::rollout
