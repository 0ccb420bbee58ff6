#pragma once

#include <cstddef>
#include <string_view>

// The node asks the spawner for a VM's keeper with kStartMachine, and gets its pidfd as for a container. It
// then sends a packet with the descriptors below. The keeper says `done` once it runs, and the rest is in
// vm/plan.h.
namespace dsec::spawner {

inline constexpr std::string_view kStartMachine = "machine";

enum MachineFd : size_t { kProgramsMount, kMachinesDevMount, kKeepersProgram, kSysMountIfAny };

// Turns the first process of new user and pid namespaces into the keeper, in a root that holds nothing but
// the host's /usr, and for 3D its /sys. Returns only by throwing.
[[noreturn]] void become_keeper(int status);

}  // namespace dsec::spawner
