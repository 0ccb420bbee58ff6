#pragma once

#include <CLI/App.hpp>

#include "cli/arguments.h"

namespace dsec::cli {

void add_top_command(CLI::App& app, Action& action);

}  // namespace dsec::cli
