#include "node/commands.h"

#include <array>

#include "node/process_calls.h"
#include "node/requests.h"

namespace dsec::node {
namespace {

using async::Task;

constexpr std::array kStarted{wire::Type::process};

Error as_shell_error(const Error& error) {
  if (error.code() != Code::command_not_found && error.code() != Code::command_not_executable) return error;
  return Error(Code::no_shell, error.what(), error.os_error())
      .within("the sandbox has no working bash or sh")
      .blamed_on(error.fault());
}

Task<wire::Run> spell_out(Call& call, const CommandSpec& spec) {
  const Setting setting = co_await call.setting();
  wire::Run run = make_run(setting, spec);
  if (!spec.is_main && spec.kind != wire::ProcessKind::shell)
    run.linger_us = to_microseconds(call.sandbox().record().spec.output_grace);
  run.revives = spec.revives;
  co_return run;
}

uint32_t level_for(const CommandSpec& spec, const wire::Run& run) {
  if (spec.is_main || run.linger_us > 0) return 4;
  return spec.kind == wire::ProcessKind::command && !spec.shell && !run.resumes ? 0 : 1;
}

Task<> begin(Call& call, const CommandSpec& spec, wire::Run run) {
  const bool is_awaited = spec.kind == wire::ProcessKind::command;
  // A caller who was only cut off from a paused command goes on waiting for it.
  bool only_rejoins = false;
  if (const auto instance = call.sandbox().instance();
      instance && run.resumes && call.sandbox().is_paused()) {
    only_rejoins = co_await has_process(call.services().loop, *instance, run.id);
  }
  const Attempt attempt{.type = wire::Type::run,
                        .user = run.user,
                        .path = run.cwd,
                        .programs = run.programs,
                        .is_shell = spec.argv.empty(),
                        .level = level_for(spec, run),
                        .resumes = run.resumes,
                        .resumes_command = is_awaited && run.resumes,
                        .ends_pause = !only_rejoins};
  wire::Control farewell{.process = run.id,
                         .action = wire::Control::Action::abandon,
                         .grace_us = spec.patience.covers_hangup ? run.patience_us : 0};
  const std::string request = wire::encode(std::move(run));
  co_await call.begin(attempt, request);
  if (is_awaited) call.if_caller_leaves(std::move(farewell));
  // It may be an agent, which mostly waits for its model.
  if (is_awaited && !call.sandbox().record().rollout.empty()) call.quieten();
}

Task<> await_exit(Call& call, uint64_t max_output, async::Output& output, async::Output& error_output,
                  wire::Exit& exit) {
  const std::optional<wire::Exit> found = co_await relay_output(call, max_output, output, error_output);
  if (!found) throw Error(Code::internal, "the agent's reply is out of place");
  exit = *found;
}

}  // namespace

Task<wire::Exit> run_command(Call& call, const CommandSpec& spec, async::Input* input, async::Output& output,
                             async::Output& error_output) {
  validate(spec);
  if (spec.shell && input != nullptr)
    throw Error(Code::invalid_argument, "a command in a kept shell takes no stdin");
  wire::Run run = co_await spell_out(call, spec);
  run.has_stdin = input != nullptr;
  const uint64_t max_output = run.max_output;
  Task<> beginning = begin(call, spec, std::move(run));
  co_await std::move(beginning);

  wire::Exit exit;
  try {
    Task<> receiving = await_exit(call, max_output, output, error_output, exit);
    if (input != nullptr) {
      co_await call.exchange(*input, call.agent().send_all(*input), std::move(receiving));
    } else {
      co_await std::move(receiving);
    }
  } catch (const Error& error) {
    if (spec.argv.empty()) throw as_shell_error(error);
    throw;
  }
  if (exit.outcome == wire::Outcome::timed_out) ++call.sandbox().timeouts;
  if (exit.truncated) ++call.sandbox().cut_outputs;
  co_return exit;
}

Task<wire::ProcessInfo> start_process(Call& call, const CommandSpec& spec) {
  validate(spec);
  wire::Run run = co_await spell_out(call, spec);
  run.has_stdin = spec.keeps_stdin;
  Task<> beginning = begin(call, spec, std::move(run));
  co_await std::move(beginning);
  try {
    const FrameView frame = co_await call.receive(kStarted);
    co_return decode_process(frame.payload);
  } catch (const Error& error) {
    if (spec.argv.empty()) throw as_shell_error(error);
    throw;
  }
}

}  // namespace dsec::node
