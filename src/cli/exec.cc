#include <fcntl.h>
#include <unistd.h>

#include <boost/json/serialize.hpp>

#include "cli/answers.h"
#include "cli/commands.h"
#include "cli/requests.h"
#include "cli/temporary_sandbox.h"

namespace dsec::cli {
namespace {

// A running command keeps its sandbox busy, so this only ends one whose `dsec run` was killed outright.
constexpr double kRunTtlSeconds = 60;

bool should_pass_stdin(const ExecOptions& options) {
  // nohup leaves stdin open for writing only.
  const bool readable = (::fcntl(STDIN_FILENO, F_GETFL) & O_ACCMODE) != O_WRONLY;
  return readable && (options.interactive || ::isatty(STDIN_FILENO) == 0);
}

// Says what the exit code can't.
void explain(const boost::json::value& exit) {
  const std::string outcome = text_at(exit, "outcome");
  if (outcome == "timed_out") report("the command timed out");
  if (outcome == "out_of_memory") report("the command ran out of memory");
  if (exit.at("truncated").as_bool()) report("the output was cut at --max-output");
}

}  // namespace

int exec_command(const Client& client, const std::string& id, const ExecOptions& options) {
  const std::string command = boost::json::serialize(command_request(options)) + '\n';
  Request request{.method = "POST",
                  .target = sandbox_target(id) + "/exec/stream",
                  .headers = {{"Content-Type", "application/octet-stream"}}};
  if (should_pass_stdin(options)) {
    request.produce = [&command](const Upload& upload) {
      upload.write(command);
      upload.write_from(STDIN_FILENO, "stdin");
    };
  } else {
    request.body = command;
  }

  Exchange exchange = client.open(std::move(request));
  FrameReader frames(exchange);
  while (const auto frame = frames.next()) (frame->is_stderr ? print_to_stderr : print)(frame->data);
  explain(frames.ending());
  return frames.ending().at("exit_code").to_number<int>();
}

int run_command(const Client& client, SandboxOptions sandbox, const ExecOptions& command) {
  if (!sandbox.ttl) sandbox.ttl = kRunTtlSeconds;
  TemporarySandbox temporary(client);
  return exec_command(client, temporary.create(sandbox), command);
}

}  // namespace dsec::cli
