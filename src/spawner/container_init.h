#pragma once

namespace dsec::spawner {

// Turns the first process of new user and pid namespaces, with its ids mapped, into a sandbox's
// agent. Returns only by throwing.
[[noreturn]] void become_agent(int status, int agent_program);

// Its first steps, which a lane takes too.
void become_root_inside();
void make_other_namespaces();  // Of mounts, IPC and the host name.

}  // namespace dsec::spawner
