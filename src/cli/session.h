#pragma once

#include <string>

#include "cli/client.h"
#include "cli/interruptions.h"
#include "cli/output.h"

namespace dsec::cli {

// This program's streams, joined to a process that was spawned.
struct Session {
  std::string sandbox;
  std::string process;
  bool has_tty = false;
  bool passes_stdin = false;
  bool closes_stdin = false;  // When ours ends.
  std::string detach_keys;
  Output output;
};

// Whether stdin is open for reading, which nohup's is not.
bool stdin_is_readable();

// Returns the process's exit code. The detach keys end the program instead, with no cleanup but the
// terminal's. Threads that feed the process may be left running, so the program should end soon after.
int join(const Client& client, Session session, Interruptions& interruptions);

}  // namespace dsec::cli
