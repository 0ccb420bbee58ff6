#pragma once

#include "cli/commands.h"

// The commands for jobs, their rollouts and their results. Each returns the exit code.
namespace dsec::cli {

inline constexpr size_t kMostRolloutsPerCall = 1024;

struct JobOptions {
  std::string job;
  std::string name;  // Of a rollout.
  std::vector<std::string> names;
  std::string file;  // Or "-" for stdin.
  ListOptions list;
  bool all = false;
  bool wait = false;
  bool follow = false;
};

int list_jobs(const Client& client, const JobOptions& options);
int inspect_job(const Client& client, const JobOptions& options);
int list_rollouts(const Client& client, const JobOptions& options);
int submit_rollouts(const Client& client, const JobOptions& options);
int cancel_rollouts(const Client& client, const JobOptions& options);
int list_results(const Client& client, const JobOptions& options);
int print_trajectory(const Client& client, const JobOptions& options);
int acknowledge_results(const Client& client, const JobOptions& options);

}  // namespace dsec::cli
