#pragma once

#include <string>
#include <vector>

#include "base/fd.h"
#include "trunk/messages.h"

namespace dsec::guest {

struct Places {
  std::string commands_group;
  std::string agent_socket;
  std::vector<std::string> disks;  // The commands' own first.
};

// Serves one of the init's own calls in a new process, and returns the connection to that.
Fd start_own_call(const Places& places);

trunk::Report make_report(const Places& places);

}  // namespace dsec::guest
