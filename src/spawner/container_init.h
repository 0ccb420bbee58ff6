#pragma once

#include "base/error.h"

namespace dsec::spawner {

// Explains errno after a failure to make namespaces.
Error namespace_error();

// For a network namespace with loopback alone.
void leave_host_network();

// Turns the first process of new user and pid namespaces, with its ids mapped, into a sandbox's
// agent. Returns only by throwing.
[[noreturn]] void become_agent(int status, int agent_program);

}  // namespace dsec::spawner
