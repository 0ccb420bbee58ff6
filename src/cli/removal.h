#pragma once

#include <string>

#include "cli/client.h"

// Ending what this program has started, as a step of Interruptions::Cleanup. What has gone is no error.
namespace dsec::cli {

void remove_process(const Client& client, const std::string& id, const std::string& process,
                    bool is_interrupted);
void remove_sandbox(const Client& client, const std::string& id, bool is_interrupted);

}  // namespace dsec::cli
