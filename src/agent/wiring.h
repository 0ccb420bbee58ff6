#pragma once

#include <array>
#include <utility>
#include <vector>

#include "base/fd.h"
#include "wire/messages.h"

namespace dsec::agent {

// What joins a new process to the agent: pipes, a terminal, or a kept shell's channels.
struct Wiring {
  // The agent's ends. None of them blocks, and any may be empty.
  struct Ours {
    Fd input;
    std::array<Fd, 2> outputs;
    Fd script;    // A kept shell's.
    Fd terminal;  // The process's side, kept open so that the terminal hangs up only at its end.
  } ours;

  struct Theirs {
    std::array<int, 3> standard{};
    std::vector<std::pair<int, int>> others;  // The number that each is to have, above 5.
    std::vector<Fd> owned;

    int keep(Fd fd) { return owned.emplace_back(std::move(fd)).get(); }
  } theirs;
};

// `null` is /dev/null.
Wiring make_wiring(const wire::Run& run, int null);

// A new terminal has a name in /dev/pts, so a command can take it, lock it or hang it up first.
Error terminal_failure(const Error& error);

void resize_terminal(int terminal, uint16_t rows, uint16_t columns);

}  // namespace dsec::agent
