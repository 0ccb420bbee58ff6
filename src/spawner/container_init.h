#pragma once

#include <span>

#include "base/error.h"
#include "base/fd.h"
#include "spawner/protocol.h"

namespace dsec::spawner {

// Explains errno after a failure to make namespaces.
Error namespace_error();

// Turns the first process of new user and pid namespaces, with its ids mapped, into a sandbox's
// agent. Returns only by throwing.
[[noreturn]] void become_agent(const Request& request, std::span<const Fd> fds, int agent_program);

}  // namespace dsec::spawner
