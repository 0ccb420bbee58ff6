#pragma once

#include "rollout/job_results.h"
#include "rollout/rollout.h"

namespace dsec::rollout {

struct JobInfo {
  JobRecord record;
  bool has_trainer = false;
  size_t queued = 0;
  size_t running = 0;
  size_t results = 0;
  std::optional<double> abandoned_at;
  size_t model_calls = 0;  // That have no reply yet.
};

// Throws Code::lease_lost if one of `leases`, parted by commas, is a former one.
void require_lease(const JobName& job, const std::vector<std::string>& former, std::string_view leases);

// A job that has rollouts or a trainer: its lease, its pause and its end.
class Job : public std::enable_shared_from_this<Job> {
 public:
  static constexpr size_t kMostRollouts = 100'000;

  Job(Workshop& shop, JobRecord record, bool is_stored);
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  ~Job() { partners_.switchboard->on_trainer_change = nullptr; }

  // Watches the lease. Returns when the job has been forgotten, or the node stops. Never throws.
  async::Task<> live();
  void start(Record record);
  void let_go();
  async::Task<> drop();  // With its rollouts, which get no result.

  void require_lease(std::string_view leases) const {
    rollout::require_lease(name(), record_.former_leases, leases);
  }

  // A new lease shuts the last one out, and ends a pause.
  async::Task<> attach(const Lease& lease, bool is_back);
  async::Task<> serve_trainer(const std::string& lease, async::Stream& stream);

  // Whether the trainer that is connected now shows that it is there, before its lease lapses.
  async::Task<bool> hears_from_trainer(const async::Cancellation& cancellation);

  async::Task<> set_paused(bool is_paused);
  async::Task<> wait_while_paused(const async::Cancellation& cancellation);
  async::Task<> stop(const std::string& reason);  // Its rollouts, that is.

  // All or none.
  async::Task<std::vector<Status>> submit(std::vector<Spec> specs, const std::string& token);

  // All, without names. It gives the names of those that had not ended.
  async::Task<std::vector<std::string>> cancel(const std::optional<std::vector<std::string>>& names,
                                               const std::string& reason);

  struct Reading {
    std::string cursor;
    size_t most = 0;
    double wait = 0;
    bool follows = false;  // It waits even when no rollout is left.
  };
  // `left` also counts the rollouts that have no result yet.
  async::Task<JobResults::Page> read_results(const Reading& reading, const async::Cancellation& cancellation);
  async::Task<> acknowledge(const std::vector<std::string>& names);
  async::Task<> send_trajectory(const std::string& name, async::Output& output);

  async::Task<JobInfo> inspect();
  std::vector<Status> unfinished() const;
  size_t unfinished_count() const { return rollouts_.size(); }
  std::shared_ptr<Rollout> find_attempt(const std::string& id) const;

  // So that a large job leaves room for others among those that wait for admission.
  async::Turnstile starts{256};

  // In a cluster, on its lead: see job_lead.cc.
  bool is_lead() const { return shop_.elsewhere != nullptr && !record_.is_branch; }
  std::shared_ptr<Outpost> outpost_at(const std::string& node);
  boost::json::array postings_at(const std::string& node) const;  // Their ids.
  async::Task<> take_backlog();
  async::Task<> resign();  // Its rollouts get no result.
  void resign_later();     // For one of those to call.
  async::Turnstile placements{256};

  // And on a branch: see job_branch.cc. It pauses once its lead has been silent for `patience` seconds.
  void follow_lead(double since, double patience);
  async::Task<> serve_lead(async::Stream& stream);
  void tell_lead(const Rollout& rollout) const;

  const JobRecord& record() const { return record_; }
  bool is_stored() const { return is_stored_; }
  const JobName& name() const { return record_.name; }
  const Conversation::Partners& partners() const { return partners_; }

 private:
  bool is_let_go() const { return is_dropped_ || shop_.is_stopping.is_set(); }
  double abandoned_at() const;
  bool is_in_use() const;
  void touch();
  void lapse();
  void follow_record();
  async::Task<> store();
  async::Task<> apply_pause();
  async::Task<> abandon();
  async::Task<> begin(std::vector<Record> fresh);
  async::Task<> begin_with_copies(std::vector<Record> fresh);
  async::Task<std::optional<Status>> find_finished(const Record& wanted);
  static async::Task<> follow_in_background(std::shared_ptr<Job> self);
  static async::Task<> see_through(std::shared_ptr<Job> self, std::shared_ptr<Rollout> rollout);

  static async::Task<> keep_outpost(std::shared_ptr<Job> self, std::string node);
  static async::Task<> resign_in_background(std::shared_ptr<Job> self);
  void tell_outposts(bool has_heard_trainer = false);
  void order_later(Elsewhere::Order order);
  static async::Task<> give_order(std::shared_ptr<Job> self, Elsewhere::Order order);

  void hear_lead(const boost::json::object& message);
  void tell_lead_of_result(const std::string& id) const;
  static async::Task<> take_posting(std::shared_ptr<Job> self, Record record);

  Workshop& shop_;
  JobRecord record_;
  bool is_stored_;
  bool is_dropped_ = false;
  bool is_applied_paused_;
  Conversation::Partners partners_;
  std::map<std::string, std::shared_ptr<Rollout>> rollouts_;  // By tag.
  std::map<std::string, std::weak_ptr<Rollout>> by_id_;
  JobResults results_;
  async::Turnstile submissions_{1};
  async::Clock::time_point heard_at_ = async::Clock::now();
  async::Event record_has_changed_;
  async::Event rollout_has_ended_;

  std::map<std::string, std::shared_ptr<Outpost>> outposts_;
  async::Turnstile orders_{1};
  bool is_ordered_paused_;
  std::string ordered_lease_;
  bool has_backlog_ = is_stored_;

  // On a branch `heard_at_` is of its lead, and these are what that says.
  async::Clock::time_point trainer_heard_at_;
  bool has_lead_a_trainer_ = true;
};

}  // namespace dsec::rollout
