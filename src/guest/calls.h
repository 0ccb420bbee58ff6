#pragma once

#include "base/fd.h"
#include "trunk/messages.h"
#include "wire/frame.h"

// What the init tells of the sandbox from outside its namespaces, as the node does of a container.
namespace dsec::guest {

// Serves read_changes or read_traces in a child, and returns the other end of its socket.
Fd start_own_call(wire::Type type);

trunk::Report make_report();

}  // namespace dsec::guest
