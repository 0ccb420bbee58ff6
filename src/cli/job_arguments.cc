#include "cli/job_arguments.h"

#include "cli/flags.h"
#include "cli/jobs.h"

namespace dsec::cli {
namespace {

constexpr char kShield = '\0';  // No argument can hold one.

using JobCommand = std::function<int(const Client&, const JobOptions&)>;

JobCommand changing(const std::string& how) {
  return
      [how](const Client& client, const JobOptions& options) { return change_job(client, options.job, how); };
}

}  // namespace

void shield_rollout_names(Words& words) {
  if (words.size() < 2 || words[0] != "job" || (words[1] != "ack" && words[1] != "cancel")) return;
  for (std::string& word : words) {
    if (word.starts_with('[') || word == "{}") word += kShield;
  }
}

void add_job_commands(CLI::App& app, Action& action) {
  CLI::App& group = *app.add_subcommand("job", "Manage jobs and their rollouts")->require_subcommand(0, 1);
  const auto options = std::make_shared<JobOptions>();
  const auto add = [&](const char* name, const char* help, const JobCommand& run) -> CLI::App& {
    return *group.add_subcommand(name, help)->callback([&action, options, run] {
      std::erase(options->job, kShield);
      for (std::string& each : options->names) std::erase(each, kShield);
      action = [options, run](const Client& client) { return run(client, *options); };
    });
  };
  const auto add_for_job = [&](const char* name, const char* help, const JobCommand& run) -> CLI::App& {
    CLI::App& command = add(name, help, run);
    command.add_option("JOB", options->job, "Its name")->required();
    return command;
  };

  add_list_flags(add("ls", "List the jobs that have rollouts or a trainer", list_jobs), options->list);
  add_for_job("inspect", "Describe a job in JSON", inspect_job);
  add_list_flags(add_for_job("rollouts", "List the rollouts that have no result yet", list_rollouts),
                 options->list);

  CLI::App& submit = add_for_job("submit", "Start rollouts, and list their states", submit_rollouts);
  submit.add_option("FILE", options->file, "JSON Lines, a rollout to a line; - is stdin")->required();
  add_list_flags(submit, options->list);

  CLI::App& results = add_for_job("results", "List the results that are not acknowledged", list_results);
  results.add_flag("--wait", options->wait, "Then each as it comes, until no rollout is left");
  results.add_flag("-f,--follow", options->follow, "The same, with no end; --json then prints JSON Lines")
      ->excludes("--wait");
  add_list_flags(results, options->list);

  add_for_job("trajectory", "Print a result's model calls and logs, as JSON Lines", print_trajectory)
      .add_option("NAME", options->name, "The rollout")
      ->required();
  add_for_job("ack", "Remove results and their trajectories", acknowledge_results)
      .add_option("NAME", options->names, "The rollouts")
      ->required();

  CLI::App& cancel = add_for_job("cancel", "End rollouts, and print their names", cancel_rollouts);
  CLI::Option* const names = cancel.add_option("NAME", options->names, "The rollouts");
  cancel.add_flag("--all", options->all, "All that have not ended")->excludes(names);

  add_for_job("pause", "Freeze a job's sandboxes, and start no rollout", changing("pause"));
  add_for_job("resume", "Let a paused job go on", changing("resume"));
  add_for_job("stop", "Cancel a job's rollouts, and end its sandboxes", changing("stop"));
}

}  // namespace dsec::cli
