#pragma once

#include <functional>
#include <string>
#include <vector>

#include "cli/client.h"

namespace dsec::cli {

using Action = std::function<int(const Client& client)>;  // Returns the exit code.

// What the command line, less the program's name, asks for. Empty once --help or --version has been
// answered. Throws Code::invalid_argument or Code::unsupported.
Action parse_arguments(std::vector<std::string> words);

}  // namespace dsec::cli
