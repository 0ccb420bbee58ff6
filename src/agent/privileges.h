#pragma once

#include <string_view>

#include "base/accounts.h"

namespace dsec::agent {

// Puts the agent beyond the reach of root inside, and bounds what any command can ever hold.
void shield_agent();

// For one that is not PID 1: it adopts the commands' orphans, takes no signal that it can refuse, and
// stays in memory when that runs short.
void act_as_first_process();

// For a child of the agent: gives up all that a command lacks, leaving root's usual powers.
void drop_agent_privileges();

// Then, to act as USER[:GROUP]. Throws Code::unknown_user.
Account become(std::string_view user);

}  // namespace dsec::agent
