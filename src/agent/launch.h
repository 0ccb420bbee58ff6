#pragma once

#include <sys/types.h>

#include <string>

#include "agent/command_groups.h"
#include "base/fd.h"
#include "wire/messages.h"

namespace dsec::agent {

// The agent's ends of a new command's pipes. None of them blocks.
struct Launched {
  pid_t pid;
  Fd input;  // Empty when the command has no stdin.
  Fd output;
  Fd error_output;
  Fd failure;  // If the program could not be started, this holds the reason once the child has ended.
};

// Returns at once. All that depends on the sandbox's files happens in the child, where it counts
// against the command's limits and can't hold the agent up.
Launched launch(const wire::Run& run, const CommandGroups& groups, const std::string& group, int network,
                int null);

}  // namespace dsec::agent
