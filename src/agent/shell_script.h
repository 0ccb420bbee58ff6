#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// What the agent and a kept shell say to each other, in words that bash, dash and BusyBox all take.
//
// The shell is interactive, because only such a shell outlives a syntax error or an interrupt. It has no
// terminal: its stdin is a socket that takes lines and gives reports, its stdout is a read-only file
// with the current command, and its prompts go to /dev/null. A command gets the pipes for the time that
// it runs, so none can read the next one, write a report, or redirect the shell for good. The file is
// sourced, since bash would otherwise add notes about jobs and terminals to stderr.
namespace dsec::agent {

inline constexpr int kShellOutputFd = 8;
inline constexpr int kShellErrorFd = 9;

// A shell that waits for a child ignores SIGINT unless the child dies of it too. It runs a trap on
// this signal, which no program expects, as soon as the child has gone.
inline constexpr int kShellAbortSignal = 62;

std::string shell_greeting();

// The file for one command, in which `$?` is `last_status`, and the line that runs the file. The shell
// sends a report with no status as it begins.
std::string shell_script(uint64_t serial, std::string_view command, int last_status);
inline constexpr std::string_view kRunShellScript = "\\. /proc/self/fd/1\n";

// Answered when the shell is back at its prompt. Send it after the shell has begun, as dash drops what
// it has read ahead at an error.
std::string shell_probe(uint64_t serial);

struct ShellReport {
  uint64_t serial = 0;
  std::optional<int> status;
};
std::optional<ShellReport> parse_shell_report(std::string_view line);

}  // namespace dsec::agent
