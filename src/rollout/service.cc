#include "rollout/service.h"

#include <fmt/format.h>

#include "rollout/result_store.h"

namespace dsec::rollout {
namespace {

using async::Task;

constexpr size_t kMostJobs = 100'000;
constexpr size_t kMostJobsOfTenant = kMostJobs / 4;

// Each is removed once its rollout has a result, or its attempt is past.
constexpr journal::Settings kModelLogs{.size_mb = 1024, .keep = 0};

// Of two leads' beginnings. One that an earlier release stored can change in its last bit when it is read,
// so that a lead which has restarted could seem to be earlier than itself.
bool is_later(double time, double other) { return time > other + 1e-5; }

}  // namespace

Service::Service(node::Node& node, node::Services& services, Database& database, const std::string& data_dir,
                 const store::Settings& store)
    : shop_{node,
            services,
            database,
            Results(open_results(store, data_dir)),
            {services.loop, data_dir + "/model-calls", kModelLogs}},
      door_(shop_, data_dir, [this](const JobName& name) { return find(name); }) {}

void Service::start(Hands& hands) {
  shop_.hands = &hands;
  for (JobRecord& record : shop_.database.jobs()) {
    record.is_branch = record.is_branch && shop_.elsewhere != nullptr;
    keep(std::move(record), true);
  }
  for (Record& record : shop_.database.rollouts()) {
    const auto job = find(record.job);
    (job ? job : keep({record.job}, true))->start(std::move(record));
  }
  shop_.services.loop.spawn(shop_.model_logs.sweep());
  shop_.services.loop.spawn(door_.take_visitors());
}

Task<> Service::stop() {
  shop_.is_stopping.set();
  shop_.model_logs.stop();
  for (const auto& [name, job] : jobs_) job->let_go();
  co_await door_.close();
}

std::shared_ptr<Job> Service::keep(JobRecord record, bool is_stored) {
  const auto job = std::make_shared<Job>(shop_, std::move(record), is_stored);
  jobs_[job->name()] = job;
  shop_.services.loop.spawn(supervise(job));
  return job;
}

Task<> Service::supervise(std::shared_ptr<Job> job) {
  const std::string tenant = iam::top_of(job->name().project);
  ++counts_[tenant];
  co_await job->live();
  if (--counts_[tenant] == 0) counts_.erase(tenant);
  const auto found = jobs_.find(job->name());
  if (found != jobs_.end() && found->second == job && !shop_.is_stopping.is_set()) jobs_.erase(found);
}

std::shared_ptr<Job> Service::get(const JobName& name) {
  node::validate_key(name.job, "job");
  if (const auto found = jobs_.find(name); found != jobs_.end()) return found->second;
  if (const auto found = counts_.find(iam::top_of(name.project));
      found != counts_.end() && found->second >= kMostJobsOfTenant) {
    throw Error(
        Code::limit_exceeded,
        fmt::format("a project of the root has at most {} jobs, with all those under it", kMostJobsOfTenant));
  }
  if (jobs_.size() >= kMostJobs)
    throw Error(Code::overloaded, fmt::format("the node has {} jobs", kMostJobs));
  return keep({.name = name, .led_since = unix_now()}, false);
}

std::shared_ptr<Job> Service::find(const JobName& name) const {
  const auto found = jobs_.find(name);
  return found != jobs_.end() && found->second->is_stored() ? found->second : nullptr;
}

std::vector<std::shared_ptr<Job>> Service::all_in(const std::string& project) const {
  std::vector<std::shared_ptr<Job>> found;
  for (auto each = jobs_.lower_bound({project, {}}); each != jobs_.end() && each->first.project == project;
       ++each)
    found.push_back(each->second);
  return found;
}

std::vector<std::pair<JobName, double>> Service::led_jobs() const {
  std::vector<std::pair<JobName, double>> led;
  for (const auto& [name, job] : jobs_) {
    if (job->is_stored() && job->is_lead()) led.emplace_back(name, job->record().led_since);
  }
  return led;
}

void Service::reach(Elsewhere& elsewhere, const std::string& secret) {
  shop_.elsewhere = &elsewhere;
  shop_.backlog.emplace(shop_.results.objects(), secret);
}

bool Service::leads(const JobName& name) const {
  const std::shared_ptr<Job> job = find(name);
  return job && job->is_lead();
}

Task<> Service::take_lead(const JobName& name) {
  const auto found = jobs_.find(name);
  if (found != jobs_.end() && found->second->record().is_branch)
    shop_.services.loop.spawn(drop(jobs_.extract(found).mapped()));
  const std::shared_ptr<Job> job = get(name);
  co_await job->take_backlog();
}

Task<> Service::resign(const JobName& name, double if_led_before) {
  const std::shared_ptr<Job> job = find(name);
  if (!job || !job->is_lead() || !is_later(if_led_before, job->record().led_since)) co_return;
  jobs_.erase(name);
  co_await job->resign();
}

Task<std::shared_ptr<Job>> Service::branch_for(const JobName& name, double led_since, double patience) {
  co_await resign(name, led_since);
  std::shared_ptr<Job> job = find(name);
  if (job && (job->is_lead() || is_later(job->record().led_since, led_since)))
    throw Error(Code::lease_lost, "another node leads that job by now");
  if (!job) job = keep({.name = name, .last_seen = unix_now(), .is_branch = true}, true);
  job->follow_lead(led_since, patience);
  co_return job;
}

void Service::drop_jobs_in(const std::string& project) {
  for (const auto& job : all_in(project)) {
    jobs_.erase(job->name());
    job->resign_later();
  }
}

size_t Service::count_unfinished(const std::vector<std::string>& projects) const {
  size_t count = 0;
  for (const std::string& project : projects) {
    for (const auto& job : all_in(project)) count += job->record().is_branch ? 0 : job->unfinished_count();
  }
  return count;
}

Task<size_t> Service::count_rollouts(const std::vector<std::string>& projects) {
  size_t count = count_unfinished(projects);
  for (const std::string& project : projects) {
    const size_t results = co_await shop_.results.count_in(project);
    count += results;
  }
  co_return count;
}

Task<> Service::forget(const std::vector<std::string>& projects) {
  for (const std::string& project : projects) {
    const std::vector<std::shared_ptr<Job>> jobs = all_in(project);
    for (const auto& job : jobs) {
      jobs_.erase(job->name());
      co_await job->drop();
    }
    co_await shop_.results.remove_all_in(project);
  }
  co_await shop_.disk.run([&] { shop_.database.remove_project(projects.at(0)); });
}

}  // namespace dsec::rollout
