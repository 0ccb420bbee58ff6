#include <fmt/format.h>

#include <csignal>

#include "base/signals.h"
#include "base/text.h"
#include "cli/answers.h"
#include "cli/commands.h"
#include "cli/reconnect.h"
#include "cli/session.h"

namespace dsec::cli {
namespace {

namespace json = boost::json;

Row process_row(const json::value& process) {
  const json::value& exit = process.at("exit");
  const json::value& pid = process.at("pid");
  const std::string command = text_at(process, "command");
  const bool is_shell = text_at(process, "kind") == "shell" || process.at("tty").as_bool();
  return {text_at(process, "id"),
          text_at(process, "kind"),
          exit.is_null()
              ? "running"
              : fmt::format("{} ({})", text_at(exit, "outcome"), exit.at("exit_code").to_number<int>()),
          pid.is_null() ? "" : std::to_string(pid.to_number<int>()),
          process.at("tty").as_bool() ? "yes" : "no",
          format_age(process.at("started_at").to_number<double>()),
          command.empty() && is_shell ? "(shell)" : command};
}

int parse_signal(const std::string& word) {
  if (const std::optional<int> number = signal_named(word)) return *number;
  throw Error(Code::invalid_argument,
              quote(word) + " is no signal; give a name such as TERM, or a number from 1 to 64");
}

}  // namespace

int list_processes(const Client& client, const std::string& id, const ListOptions& options) {
  print_listing(client.call("GET", sandbox_target(id) + "/processes").at("processes"), options,
                {"PROCESS", "KIND", "STATE", "PID", "TTY", "STARTED", "COMMAND"}, process_row);
  return 0;
}

int attach_process(const Client& client, const std::string& id, const AttachOptions& options) {
  Interruptions interruptions;
  const json::value process = client.call("GET", process_target(id, options.process));
  const auto first_shown = [&](std::string_view key) {
    const auto size = process.at(key).to_number<uint64_t>();
    return size - std::min(size, options.tail.value_or(size));
  };
  // The stdin of a kept shell, or of an awaited command, is another client's.
  const bool takes_input = text_at(process, "kind") == "spawned" && process.at("exit").is_null();
  return join(client,
              {.sandbox = id,
               .process = options.process,
               .has_tty = process.at("tty").as_bool(),
               .passes_stdin = takes_input && stdin_is_readable(),
               .closes_stdin = options.close_stdin,
               .detach_keys = options.detach_keys,
               .output = {first_shown("stdout_size"), first_shown("stderr_size")}},
              interruptions);
}

int kill_process(const Client& client, const std::string& id, const KillOptions& options) {
  const std::string target = process_target(id, options.process);
  if (options.signal) {
    // With a name, a repeat of the request sends nothing.
    call_persistently(client, "POST", target + "/signal",
                      {{"signal", parse_signal(*options.signal)}, {"id", random_hex(8)}});
  } else {
    call_persistently(client, "DELETE", target);
  }
  return 0;
}

}  // namespace dsec::cli
