#pragma once

#include "rollout/attempt.h"
#include "rollout/outpost.h"

namespace dsec::rollout {

struct Status {
  std::string name;
  std::string state;  // "queued", "running", "finished" or "acknowledged".
  std::optional<std::string> sandbox;
  std::optional<std::string> worker;
  boost::json::object labels;
};

// One rollout's life, until its result is in the store.
class Rollout {
 public:
  Rollout(Workshop& shop, Job& job, Record record);
  Rollout(const Rollout&) = delete;
  Rollout& operator=(const Rollout&) = delete;
  ~Rollout();

  // True once it has a result, and false when the node stops or it is dropped. Never throws.
  async::Task<bool> live();

  // Unless it has ended. The caller stores the record, and then interrupts it.
  bool cancel(const std::string& reason);
  void interrupt();
  void drop();    // It ends with no result.
  void let_go();  // For a node that stops.

  // The same report may come again.
  async::Task<> take_report(const Ending& report);

  const Record& record() const { return record_; }
  Status status() const;
  bool is_attempt(const std::string& id) const { return !record_.ending && id == attempt_id(); }
  std::shared_ptr<Conversation> conversation() const { return conversation_; }

  // Without the spec, which never changes.
  Record progress() const {
    return {.id = record_.id,
            .attempt = record_.attempt,
            .report = record_.report,
            .ending = record_.ending,
            .node = record_.node};
  }

 private:
  std::string attempt_id() const { return record_.id_of_attempt(record_.attempt); }
  bool is_let_go() const { return is_dropped_ || shop_.is_stopping.is_set(); }
  async::Task<> store();
  async::Task<> stop_sandboxes(int64_t attempt);
  async::Task<> make_attempts();
  async::Task<> finish();
  async::Task<bool> keep_trying(async::Task<> (Rollout::*step)());
  async::Task<> retire();
  async::Task<> clear_away();

  // In rollout_elsewhere.cc. The first returns when it has its result, or is to run here.
  async::Task<> run_elsewhere();
  async::Task<> find_node();
  async::Task<> choose_node();
  async::Task<> follow_posting();
  async::Task<> renew_copy();
  async::Task<bool> may_publish();
  async::Task<bool> is_result_stored();

  Workshop& shop_;
  Job& job_;
  Record record_;
  uint64_t bytes_;
  std::shared_ptr<Conversation> conversation_;
  std::optional<Attempt> attempt_;
  std::vector<std::shared_ptr<journal::Log>> logs_;
  async::Cancellation cancellation_;
  bool is_dropped_ = false;

  iam::Ledger::Charge room_;  // These two from its placement until its start.
  std::shared_ptr<void> ticket_;
  std::optional<Posting> posting_;
  bool has_run_elsewhere_ = false;
};

uint64_t bytes_of(const Spec& spec);

}  // namespace dsec::rollout
