#include "node/commands.h"

#include <array>

#include "node/requests.h"

namespace dsec::node {
namespace {

using async::Task;

constexpr std::array kReplies{wire::Type::data, wire::Type::error_output, wire::Type::exit};

Task<> relay_output(Call& call, uint64_t max_output, async::Output& output, async::Output& error_output,
                    wire::Exit& exit) {
  std::array<uint64_t, 2> sent{};
  for (;;) {
    const FrameView frame = co_await call.receive(kReplies);
    if (frame.type == wire::Type::exit) {
      exit = wire::decode<wire::Exit>(frame.payload);
      if (exit.outcome > wire::Outcome::out_of_memory)
        throw Error(Code::internal, "a command's outcome is unknown");
      co_return;
    }
    const bool is_error = frame.type == wire::Type::error_output;
    uint64_t& count = sent[is_error ? 1 : 0];
    count += frame.payload.size();
    if (count > max_output) throw Error(Code::internal, "the agent sent too much output");
    async::Output& destination = is_error ? error_output : output;
    co_await destination.write(frame.payload);
  }
}

Error as_shell_error(const Error& error) {
  if (error.code() != Code::command_not_found && error.code() != Code::command_not_executable) return error;
  return Error(Code::no_shell, error.what(), error.os_error())
      .within("the sandbox has no working bash or sh")
      .blamed_on(error.fault());
}

}  // namespace

Task<wire::Exit> run_command(Call& call, const CommandSpec& spec, async::Input* input, async::Output& output,
                             async::Output& error_output) {
  validate(spec);
  wire::Run run = make_run(call.sandbox().record().spec, spec);
  run.has_stdin = input != nullptr;
  const Attempt attempt{.type = wire::Type::run,
                        .user = run.user,
                        .path = run.cwd,
                        .programs = run.programs,
                        .is_shell = spec.command.has_value()};
  const uint64_t max_output = run.max_output;
  const std::string request = wire::encode(std::move(run));
  co_await call.begin(attempt, request);

  wire::Exit exit;
  try {
    Task<> receiving = relay_output(call, max_output, output, error_output, exit);
    if (input != nullptr) {
      co_await call.exchange(*input, call.agent().send_all(*input), std::move(receiving));
    } else {
      co_await std::move(receiving);
    }
  } catch (const Error& error) {
    if (spec.command) throw as_shell_error(error);
    throw;
  }
  co_return exit;
}

}  // namespace dsec::node
