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

// The file has a line of names, then one of numbers.
uint64_t packets_without_route(pid_t member) {
  const std::string table = read_file_at(AT_FDCWD, "/proc/" + std::to_string(member) + "/net/snmp");
  const auto lines = split(table, '\n');
  const auto names = split(lines.at(0), ' ');
  const auto column = std::ranges::find(names, "OutNoRoutes") - names.begin();
  return parse_number<uint64_t>(split(lines.at(1), ' ').at(column)).value_or(0);
}

}  // namespace

Traces read_traces(const Cgroups& cgroups, const std::string& id, pid_t agent) {
  Traces traces{.memory_kills = cgroups.memory(id).kills(),
                .has_reached_process_limit = cgroups.has_reached_process_limit(id)};
  traces.unroutable_attempts = packets_without_route(agent);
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
