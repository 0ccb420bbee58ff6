#include "backend/container/traces.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"

namespace dsec::backend {
namespace {

constexpr size_t kShownCommandBytes = 256;

// Empty if it has gone.
std::optional<LiveProcess> describe_process(pid_t pid) try {
  const Fd directory = open_at(AT_FDCWD, "/proc/" + std::to_string(pid), O_PATH | O_DIRECTORY);
  std::string command(kShownCommandBytes, '\0');
  const Fd words = open_at(directory.get(), "cmdline", O_RDONLY);
  command.resize(check(::read(words.get(), command.data(), command.size()), "read a command line"));
  std::ranges::replace(command, '\0', ' ');
  if (command.empty()) command = read_file_at(directory.get(), "comm");
  const std::string status = read_file_at(directory.get(), "status");
  for (const std::string_view line : split(status, '\n')) {
    if (line.starts_with("NSpid:"))
      return LiveProcess{parse_number<int>(split(line, '\t').back()).value_or(0), std::string(trim(command))};
  }
  return std::nullopt;
} catch (const Error&) {
  return std::nullopt;
}

}  // namespace

Traces read_traces(const Cgroups& cgroups, const std::string& id) {
  Traces traces{.memory_kills = cgroups.memory(id).kills(),
                .has_reached_process_limit = cgroups.has_reached_process_limit(id)};
  for (const pid_t pid : cgroups.commands(id)) {
    if (traces.processes.size() == Traces::kMostProcesses) {
      ++traces.unlisted_processes;
    } else if (auto process = describe_process(pid)) {
      traces.processes.push_back(std::move(*process));
    }
  }
  return traces;
}

}  // namespace dsec::backend
