#include <fmt/format.h>
#include <unistd.h>

#include <boost/json/serialize.hpp>
#include <cstdlib>

#include "base/text.h"
#include "base/units.h"
#include "cli/answers.h"
#include "cli/commands.h"
#include "cli/image_lookup.h"
#include "cli/input_file.h"
#include "cli/input_window.h"
#include "cli/puller.h"
#include "cli/reconnect.h"
#include "cli/removal.h"
#include "cli/requests.h"
#include "cli/session.h"
#include "cli/terminal.h"

namespace dsec::cli {
namespace {

namespace json = boost::json;

// A running command keeps its sandbox busy, so this only ends one whose `dsec run` was killed outright.
constexpr double kRunTtlSeconds = 60;

// Well over what the sockets and buffers on the way to a command hold.
constexpr size_t kKeptStdin = 32 * kMiB;

constexpr size_t kLargestKeyedStdin = 32 * kMiB;
constexpr size_t kLargestKeyedOutput = 16 * kMiB;

struct Command {
  const Client& client;
  std::string sandbox;
  const ExecOptions& options;
  std::string process = random_hex(6);  // With a name, a repeated request can't run it twice.

  bool passes_stdin() const {
    return stdin_is_readable() && (options.interactive || ::isatty(STDIN_FILENO) == 0);
  }

  json::object request() const {
    json::object request = command_request(options);
    request["id"] = process;
    return request;
  }
};

int await(const Command& command) {
  json::object fields = command.request();
  // A Unix socket closes only when this program ends, but a network can break by itself.
  if (!command.client.endpoint().is_local()) fields["on_hangup"] = "wait";
  const std::string line = json::serialize(fields) + '\n';
  std::optional<InputWindow> input;
  if (command.passes_stdin()) input.emplace(STDIN_FILENO, kKeptStdin);
  Output output;
  int exit_code = 0;

  persist(command.client, [&](bool is_repeat) {
    Request request{.method = "POST",
                    .target = sandbox_target(command.sandbox) + "/exec/stream",
                    .headers = {{"Content-Type", "application/octet-stream"}}};
    if (is_repeat) {
      request.target +=
          fmt::format("?resume=true&{}&stdin_offset={}", output.query(), input ? input->start() : 0);
    }
    if (input) {
      request.produce = [&](const Upload& upload) {
        upload.write(line);
        input->send_kept(upload);
        while (!input->has_ended()) input->send_more(upload);
      };
    } else {
      request.body = line;
    }
    Exchange exchange = command.client.open(std::move(request));
    FrameReader frames(exchange);
    exit_code = output.pass_on(frames);
  });
  return exit_code;
}

void spawn(const Command& command) {
  json::object request = command.request();
  if (command.options.tty) {
    request["tty"] = true;
    for (const auto& dimension : window_size()) request.insert(dimension);
    const char* const kind = std::getenv("TERM");
    if (kind != nullptr && *kind != '\0') request["env"].as_object().emplace("TERM", kind);
  }
  const std::string target = sandbox_target(command.sandbox) + "/processes";
  persist(command.client, [&](bool is_repeat) {
    command.client.call("POST", is_repeat ? target + "?resume=true" : target, request);
  });
}

// The node sees it through, so there is nothing to resume or to kill: a repeat gets the whole result.
int run_keyed(const Command& command) {
  json::object fields = command_request(command.options);
  fields["key"] = *command.options.key;
  // Defaults are spelled as the SDK does, so that a key which one has used is good for the other.
  if (command.options.context.env.empty()) fields.erase("env");
  if (!command.options.detach) fields.emplace("max_output", kLargestKeyedOutput);
  const std::string target = sandbox_target(command.sandbox);
  if (command.options.detach) {
    print(printable(text_at(call_persistently(command.client, "POST", target + "/processes", fields), "id")) +
          '\n');
    return 0;
  }
  Request request{.method = "POST",
                  .target = target + "/exec/stream",
                  .headers = {{"Content-Type", "application/octet-stream"}},
                  .body = json::serialize(fields) + '\n'};
  try {
    if (command.passes_stdin()) request.body += InputFile("-").read_rest(kLargestKeyedStdin);
  } catch (const Error& error) {
    throw error.within("--key sends stdin whole");
  }
  Output output;
  int exit_code = 0;
  persist(command.client, [&](bool) {
    Exchange exchange = command.client.open(request);
    FrameReader frames(exchange);
    exit_code = output.pass_on(frames, Output());
  });
  return exit_code;
}

int run_to_end(const Command& command, Interruptions& interruptions) {
  if (!command.options.tty) return await(command);
  interruptions.shield([&] { spawn(command); });
  return join(command.client,
              {.sandbox = command.sandbox,
               .process = command.process,
               .has_tty = true,
               .passes_stdin = command.passes_stdin(),
               .closes_stdin = true,
               .detach_keys = command.options.detach_keys},
              interruptions);
}

}  // namespace

int exec_command(const Client& client, const std::string& id, const ExecOptions& options) {
  const Command command{client, id, options};
  if (options.key) return run_keyed(command);
  if (options.detach) {
    spawn(command);
    print(command.process + '\n');
    return 0;
  }
  if (!options.tty && client.endpoint().is_local()) return await(command);  // Hanging up kills it.

  Interruptions interruptions;
  std::atomic<bool> may_be_running = true;
  const Interruptions::Cleanup kill(interruptions, [&](bool is_interrupted) {
    if (!may_be_running || !client.knows_node()) return;
    remove_process(client, id, command.process, is_interrupted);
  });
  try {
    const int exit_code = run_to_end(command, interruptions);
    may_be_running = false;
    return exit_code;
  } catch (const Error& error) {
    // Any other says that it never started, or that its sandbox or the node has gone.
    may_be_running = error.code() == Code::file_error || error.code() == Code::output_lost;
    throw;
  }
}

int run_command(const Client& client, SandboxOptions sandbox, ExecOptions command) {
  sandbox = with_images_in_full(client, sandbox);
  pull_if_missing(client, sandbox);
  if (!sandbox.ttl) sandbox.ttl = kRunTtlSeconds;
  Interruptions interruptions;
  std::string id;
  const Interruptions::Cleanup stop(interruptions, [&](bool is_interrupted) {
    if (!id.empty()) remove_sandbox(client, id, is_interrupted);
  });
  interruptions.shield([&] {
    const json::value started = start_sandbox(client, sandbox);
    id = text_at(started, "id");
    command.argv = words_to_run(command, started.as_object());
  });
  return run_to_end({client, id, command}, interruptions);
}

int open_shell(const Client& client, const std::string& id, ExecOptions options) {
  options.interactive = true;
  options.tty = ::isatty(STDIN_FILENO) == 1;
  return exec_command(client, id, options);
}

}  // namespace dsec::cli
