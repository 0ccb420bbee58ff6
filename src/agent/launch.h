#pragma once

#include <sys/types.h>

#include <string>

#include "agent/command_groups.h"
#include "agent/wiring.h"
#include "base/fd.h"
#include "wire/messages.h"

namespace dsec::agent {

struct Launched {
  pid_t pid;
  Fd failure;  // Closes when the program has started, or else holds the reason. It doesn't block.
};

// Returns at once. All that depends on the sandbox's files happens in the child, where it counts
// against the command's limits and can't hold the agent up.
Launched launch(const wire::Run& run, const Wiring::Theirs& streams, const CommandGroups& groups,
                const std::string& group, int network);

}  // namespace dsec::agent
