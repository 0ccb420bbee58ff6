#pragma once

#include <boost/json/object.hpp>
#include <string_view>

#include "cli/commands.h"

// From the command line's words to the API's.
namespace dsec::cli {

// A size as Docker writes it ("512m", "1.5g", "2GiB", or bytes), in whole MiB.
int64_t parse_mebibytes(std::string_view size);

boost::json::object rules_of(const NetworkRules& rules);
boost::json::object variables_of(
    const std::vector<std::string>& words);  // KEY=VALUE, or KEY for this process's.
boost::json::object labels_of(const std::vector<std::string>& words);

boost::json::object sandbox_request(const SandboxOptions& options);
boost::json::object command_request(const ExecOptions& options);

// ENTRYPOINT, and then the command or else CMD, by the rules of `docker run`.
std::vector<std::string> words_to_run(const ExecOptions& options, const boost::json::object& sandbox);

}  // namespace dsec::cli
