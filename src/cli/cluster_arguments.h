#pragma once

#include <CLI/App.hpp>

#include "cli/arguments.h"

namespace dsec::cli {

// Adds `dsec cluster`. The command that is chosen sets `action`.
void add_cluster_commands(CLI::App& app, Action& action);

}  // namespace dsec::cli
