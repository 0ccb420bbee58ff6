#include "base/observation.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"

namespace dsec {

constexpr size_t kShownCommandBytes = 256;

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

std::vector<pid_t> threads_of(const std::vector<pid_t>& processes, size_t most) {
  std::vector<pid_t> threads;
  for (const pid_t process : processes) {
    try {
      const Fd tasks = open_at(AT_FDCWD, "/proc/" + std::to_string(process) + "/task", O_PATH);
      for (const std::string& name : names_in(tasks.get())) {
        if (threads.size() == most) return threads;
        threads.push_back(parse_number<pid_t>(name).value());
      }
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it has ended.
    }
  }
  return threads;
}

// Not from `stat`, whose read waits for a process that is in the midst of an exec.
Doing doing_of(pid_t thread) {
  try {
    const std::string status = read_file_at(AT_FDCWD, "/proc/" + std::to_string(thread) + "/status");
    if (status.find("\nState:\tR") != std::string::npos) return Doing::computing;
    return status.find("\nState:\tD") != std::string::npos ? Doing::waiting_for_disk : Doing::nothing;
  } catch (const Error&) {
    return Doing::nothing;
  }
}

}  // namespace dsec
