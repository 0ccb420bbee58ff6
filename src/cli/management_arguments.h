#pragma once

#include <CLI/App.hpp>

#include "cli/arguments.h"

namespace dsec::cli {

// Adds the commands of management.h. The one that is chosen sets `action`.
void add_management_commands(CLI::App& app, CLI::App& image, Action& action);

}  // namespace dsec::cli
