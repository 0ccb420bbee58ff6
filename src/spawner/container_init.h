#pragma once

namespace dsec::spawner {

// Turns the first process of new user and pid namespaces, with its ids mapped, into a sandbox's
// agent. Returns only by throwing.
[[noreturn]] void become_agent(int status, int agent_program);

}  // namespace dsec::spawner
