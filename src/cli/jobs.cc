#include "cli/jobs.h"

#include <set>

#include "base/text.h"
#include "cli/answers.h"
#include "cli/reconnect.h"

namespace dsec::cli {
namespace {

namespace json = boost::json;

Row job_row(const json::value& job) {
  const auto count = [&](const char* key) { return std::to_string(job.at(key).to_number<uint64_t>()); };
  return {text_at(job, "name"),
          job.at("paused").as_bool() ? "paused" : "active",
          job.at("has_trainer").as_bool() ? "attached" : "none",
          count("queued"),
          count("running"),
          count("results"),
          count("model_calls"),
          text_at(job, "policy_version")};
}

Row rollout_row(const json::value& rollout) {
  return {text_at(rollout, "name"), text_at(rollout, "state"), text_at(rollout, "sandbox"),
          text_at(rollout, "worker"), labels_at(rollout)};
}

std::vector<json::object> requests_naming(const std::vector<std::string>& names) {
  std::vector<json::object> requests;
  for (size_t i = 0; i < names.size(); ++i) {
    if (names[i].empty()) throw Error(Code::invalid_argument, "a rollout's name is empty");
    if (i % kMostRolloutsPerCall == 0) requests.emplace_back()["names"].emplace_array();
    requests.back()["names"].get_array().emplace_back(names[i]);
  }
  return requests;
}

}  // namespace

int list_jobs(const Client& client, const JobOptions& options) {
  print_listing(client.call("GET", "/v1/jobs").at("jobs"), options.list,
                {"JOB", "STATE", "TRAINER", "QUEUED", "RUNNING", "RESULTS", "CALLS", "POLICY"}, job_row);
  return 0;
}

int inspect_job(const Client& client, const JobOptions& options) {
  print(format_json(client.call("GET", job_target(options.job))));
  return 0;
}

int list_rollouts(const Client& client, const JobOptions& options) {
  print_listing(client.call("GET", job_target(options.job) + "/rollouts").at("rollouts"), options.list,
                {"NAME", "STATE", "SANDBOX", "WORKER", "LABELS"}, rollout_row);
  return 0;
}

int cancel_rollouts(const Client& client, const JobOptions& options) {
  if (options.names.empty() && !options.all)
    throw Error(Code::invalid_argument, "name the rollouts to cancel, or give --all");
  const std::string target = job_target(options.job) + "/cancel";
  std::set<std::string> untouched(options.names.begin(), options.names.end());
  for (const json::object& request :
       options.all ? std::vector<json::object>(1) : requests_naming(options.names)) {
    const json::value answer = client.call("POST", target, request);
    std::string lines;
    for (const json::value& name : answer.at("cancelled").as_array()) {
      untouched.erase(std::string(name.as_string()));
      lines += printable(name.as_string()) + '\n';
    }
    print(lines);
  }
  for (const std::string& name : untouched) report(quote(name) + " has ended, or is no rollout of that job");
  return 0;
}

int acknowledge_results(const Client& client, const JobOptions& options) {
  const std::string target = job_target(options.job) + "/acknowledge";
  for (const json::object& request : requests_naming(options.names))
    call_persistently(client, "POST", target, request);
  return 0;
}

}  // namespace dsec::cli
