#include "node/requests.h"

#include <fmt/format.h>

#include <cmath>

#include "base/text.h"

namespace dsec::node {
namespace {

constexpr const char* kDefaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
constexpr size_t kMaxPathDirectories = 1024;

std::string absolute(const std::string& base, std::string_view path) {
  if (path.starts_with('/')) return std::string(path);
  return fmt::format("{}{}{}", base, base.ends_with('/') ? "" : "/", path);
}

void run_in_shell(wire::Run& run, const std::string& command) {
  // Not by PATH, which is the caller's to change.
  run.programs = {"/bin/bash", "/usr/bin/bash", "/usr/local/bin/bash", "/bin/sh", "/usr/bin/sh"};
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

}  // namespace

wire::Run make_run(const SandboxSpec& sandbox, const CommandSpec& command) {
  // insert() keeps what is there, so the strongest come first.
  Strings env = command.env;
  env.insert(sandbox.env.begin(), sandbox.env.end());
  env.emplace("PATH", kDefaultPath);

  wire::Run run;
  for (const auto& [key, value] : env) run.env.push_back(key + "=" + value);
  run.cwd = command.cwd ? absolute(sandbox.workdir, *command.cwd) : sandbox.workdir;
  run.user = command.user.value_or(sandbox.init_user);
  if (command.timeout) run.timeout_us = static_cast<uint64_t>(std::ceil(*command.timeout * 1e6));
  if (command.max_output) run.max_output = *command.max_output;
  if (command.command) {
    run_in_shell(run, *command.command);
  } else {
    run_directly(run, command.argv, env.at("PATH"));
  }
  return run;
}

wire::FileRequest make_file_request(const SandboxSpec& sandbox, const FileSpec& file) {
  return {.path = absolute(sandbox.workdir, file.path),
          .user = file.user.value_or(sandbox.init_user),
          .mode = file.mode ? static_cast<int32_t>(*file.mode) : -1,
          .max_size = file.max_size.value_or(wire::kUnlimited)};
}

}  // namespace dsec::node
