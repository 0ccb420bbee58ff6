#pragma once

#include <CLI/App.hpp>

#include "cli/arguments.h"

namespace dsec::cli {

// Adds `dsec job`. The command that is chosen sets `action`.
void add_job_commands(CLI::App& app, Action& action);

// CLI11 would take the name "[a,b]" for the two names a and b, so this hides such words from it.
void shield_rollout_names(std::vector<std::string>& words);

}  // namespace dsec::cli
