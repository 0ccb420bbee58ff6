#include "node/requests.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>

#include "base/text.h"

namespace dsec::node {
namespace {

constexpr size_t kMaxPathDirectories = 1024;
constexpr size_t kMaxTitleBytes = 256;

std::string absolute(const std::string& base, std::string_view path) {
  if (path.starts_with('/')) return std::string(path);
  return fmt::format("{}{}{}", base, base.ends_with('/') ? "" : "/", path);
}

// Not by PATH, which is the caller's to change.
std::vector<std::string> shells() {
  return {"/bin/bash", "/usr/bin/bash", "/usr/local/bin/bash", "/bin/sh", "/usr/bin/sh"};
}

// Whichever shell is found starts itself again, with the options that it knows.
void keep_shell(wire::Run& run) {
  run.programs = shells();
  run.argv = {"", "-c",
              R"([ -z "${BASH_VERSION-}" ] || exec -a "$0" "$BASH" --norc --noediting +H +m +o history -i; )"
              R"([ -x /bin/sh ] && exec /bin/sh +m -i; exec /usr/bin/sh +m -i)"};
}

void run_in_shell(wire::Run& run, const std::string& command) {
  run.programs = shells();
  // A shell would take a leading dash for an option.
  const std::string text = command.starts_with('-') || command.starts_with('+') ? " " + command : command;
  if (text.size() <= kMaxArgumentBytes) {
    run.argv = {"", "-c", text};
    return;
  }
  run.argv = {"", "-c", fmt::format(". /proc/self/fd/{}", wire::kScriptFd)};
  run.script = fmt::format("exec {}<&-; {}", wire::kScriptFd, text);
}

void run_directly(wire::Run& run, const std::vector<std::string>& argv, std::string_view search_path) {
  run.argv = argv;
  if (argv[0].find('/') != std::string::npos) return run.programs.push_back(absolute(run.cwd, argv[0]));
  for (const std::string_view directory : split(search_path, ':')) {
    if (run.programs.size() == kMaxPathDirectories) break;
    run.programs.push_back(absolute(absolute(run.cwd, directory), argv[0]));
  }
}

wire::Run describe_process(const CommandSpec& command) {
  wire::Run run{.id = name_or_random("id", command.id),
                .kind = command.kind,
                .patience_us = to_microseconds(command.patience.seconds)};
  run.title = command.command ? command.command->substr(0, kMaxTitleBytes)
                              : fmt::format("{}", fmt::join(command.argv, " ")).substr(0, kMaxTitleBytes);
  if (command.timeout) run.timeout_us = to_microseconds(*command.timeout);
  if (command.max_output) run.max_output = *command.max_output;
  if (command.terminal) {
    run.rows = static_cast<uint16_t>(command.terminal->rows);
    run.columns = static_cast<uint16_t>(command.terminal->columns);
  }
  if (command.resumption) {
    run.resumes = true;
    run.input_offset = command.resumption->input_offset;
    run.offsets = command.resumption->offsets;
  }
  return run;
}

}  // namespace

uint64_t to_microseconds(double seconds) { return static_cast<uint64_t>(std::ceil(seconds * 1e6)); }

wire::Run make_run(const Setting& sandbox, const CommandSpec& command) {
  wire::Run run = describe_process(command);
  if (command.shell) {
    run.shell = name_or_random("shell", command.shell);
    run.script = command.command.value();
    return run;
  }

  // insert() keeps what is there, so the strongest come first.
  Strings env = command.env;
  env.insert(sandbox.env.begin(), sandbox.env.end());
  env.emplace("PATH", kDefaultPath);
  if (command.terminal) env.emplace("TERM", "xterm-256color");
  for (const auto& [key, value] : env) run.env.push_back(key + "=" + value);
  run.cwd = command.cwd ? absolute(sandbox.workdir, *command.cwd) : sandbox.workdir;
  run.user = command.user.value_or(sandbox.user);
  if (command.kind == wire::ProcessKind::shell) {
    keep_shell(run);
  } else if (command.command) {
    run_in_shell(run, *command.command);
  } else if (!command.argv.empty()) {
    run_directly(run, command.argv, env.at("PATH"));
  } else {
    run.programs = shells();
    run.argv = {"", "-i"};
  }
  return run;
}

wire::FileRequest make_file_request(const Setting& sandbox, const FileSpec& file) {
  return {.path = absolute(sandbox.workdir, file.path),
          .user = file.user.value_or(sandbox.user),
          .mode = file.mode ? static_cast<int32_t>(*file.mode) : -1,
          .max_size = file.max_size.value_or(wire::kUnlimited),
          .keeps_owners = file.keeps_owners};
}

}  // namespace dsec::node
