#pragma once

#include <sys/types.h>

#include <functional>
#include <string>
#include <vector>

#include "base/fd.h"
#include "trunk/messages.h"

namespace dsec::guest {

// What an agent starts with, opened before its process changes its root.
class AgentFiles {
 public:
  AgentFiles(const std::string& socket, const std::string& program, const std::string& group, Fd spool);
  [[noreturn]] void run(int status, std::vector<std::string> variables) const;  // Of wire/agent_start.h.

 private:
  Fd listener_;
  Fd program_;
  Fd group_;
  Fd spool_;
  Fd null_;
};

// `become` runs in a new process. Returns its pid once the agent serves.
pid_t fork_agent(uint64_t clone_flags, const std::function<void(int status)>& become);

void limit_processes(const std::string& group, const trunk::Start& start);

}  // namespace dsec::guest
