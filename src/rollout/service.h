#pragma once

#include "rollout/door.h"

namespace dsec::rollout {

// A node's jobs that have rollouts or a trainer. docs/rollouts.md says what they promise. It lives on the
// loop's thread.
class Service {
 public:
  // Without a shared store, results are kept in the data directory.
  Service(node::Node& node, node::Services& services, Database& database, const std::string& data_dir,
          const store::Settings& store);

  void start(Hands& hands);  // Goes on with what the last node had.
  async::Task<> stop();      // Leaves it all for the next one.

  std::shared_ptr<Job> get(const JobName& name);
  std::shared_ptr<Job> find(const JobName& name) const;  // Null unless it has had rollouts or a trainer.
  std::vector<std::shared_ptr<Job>> all_in(const std::string& project) const;

  // In a cluster. The first comes before start().
  void reach(Elsewhere& elsewhere, const std::string& secret);
  std::vector<std::pair<JobName, double>> led_jobs() const;  // And since when.
  bool leads(const JobName& name) const;
  async::Task<> take_lead(const JobName& name);  // With the rollouts of a last one, if that is lost.
  async::Task<> resign(const JobName& name, double if_led_before);
  // Throws Code::lease_lost if a later lead is known.
  async::Task<std::shared_ptr<Job>> branch_for(const JobName& name, double led_since, double patience);
  size_t unfinished() const { return shop_.unfinished; }
  void drop_jobs_in(const std::string& project);  // Their results stay.
  size_t count_unfinished(const std::vector<std::string>& projects) const;

  // These take a project and all those under it. The first counts results too.
  async::Task<size_t> count_rollouts(const std::vector<std::string>& projects);
  async::Task<> forget(const std::vector<std::string>& projects);

 private:
  std::shared_ptr<Job> keep(JobRecord record, bool is_stored);
  async::Task<> supervise(std::shared_ptr<Job> job);
  static async::Task<> drop(std::shared_ptr<Job> job) { co_await job->drop(); }

  Workshop shop_;
  std::map<JobName, std::shared_ptr<Job>> jobs_;
  std::map<std::string, size_t> counts_;  // Of jobs, by the project of the root.
  Door door_;
};

}  // namespace dsec::rollout
