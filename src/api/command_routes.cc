#include <array>

#include "api/body.h"
#include "api/messages.h"
#include "api/route.h"
#include "base/text.h"
#include "codec/base64.h"
#include "codec/fields.h"
#include "node/commands.h"

// The routes that start something in a sandbox.
namespace dsec::api {
namespace {

using async::Task;
using node::CommandSpec;
using wire::ProcessKind;

constexpr double kPatienceWithNode = 600;

std::optional<node::Resumption> resumption_of(const Context& context) {
  const node::Resumption resumption{context.bytes("stdin_offset").value_or(0), context.offsets()};
  if (context.flag("resume", false)) return resumption;
  if (resumption.input_offset == 0 && resumption.offsets == wire::Offsets{}) return std::nullopt;
  throw Error(Code::invalid_argument, "offsets need resume=true");
}

CommandSpec take_setting(const Context& context, Fields& fields, ProcessKind kind) {
  CommandSpec spec{.kind = kind, .resumption = resumption_of(context)};
  std::optional<std::string> key;  // It has been seen to.
  fields.take("key", key);
  fields.take("id", spec.id);
  fields.take("env", spec.env);
  fields.take("cwd", spec.cwd);
  fields.take("user", spec.user);
  return spec;
}

CommandSpec take_command(const Context& context, Fields& fields, ProcessKind kind) {
  CommandSpec spec = take_setting(context, fields, kind);
  fields.take("command", spec.command);
  fields.take("argv", spec.argv);
  fields.take("timeout", spec.timeout);
  return spec;
}

CommandSpec take_awaited_command(const Context& context, Fields& fields) {
  CommandSpec spec = take_command(context, fields, ProcessKind::command);
  fields.take("max_output", spec.max_output);
  fields.take("shell", spec.shell);
  fields.take("patience", spec.patience.seconds);
  std::string on_hangup = "kill";
  fields.take("on_hangup", on_hangup);
  spec.patience.covers_hangup = on_hangup == "wait";
  if (on_hangup == "kill" || on_hangup == "wait") return spec;
  throw Error(Code::invalid_argument, "on_hangup must be kill or wait, not " + quote(on_hangup));
}

// With a key it is the node that waits, and that comes back for the process after a restart.
CommandSpec with_key_applied(const Context& context, CommandSpec spec) {
  if (!context.keyed_id) return spec;
  if (spec.id || spec.resumption)
    throw Error(Code::invalid_argument, "a key takes the place of id and resume; repeat the whole request");
  spec.id = context.keyed_id;
  spec.resumption.emplace();
  spec.patience = {.seconds = kPatienceWithNode};
  if (spec.kind != ProcessKind::command) return spec;
  spec.max_output = spec.max_output.value_or(kMaxCollectedBytes);
  if (spec.max_output <= kMaxCollectedBytes) return spec;
  throw Error(Code::invalid_argument, "max_output is at most 16777216 for a command with a key");
}

CommandSpec parse_collected(const Context& context, std::string_view text,
                            std::optional<std::string>& input) {
  Fields fields(text);
  CommandSpec spec = take_awaited_command(context, fields);
  fields.take("stdin", input);
  fields.require_no_others();
  if (input) input = codec::decode_base64("stdin", *input);
  spec.max_output = spec.max_output.value_or(kMaxCollectedBytes);
  if (spec.max_output <= kMaxCollectedBytes) return spec;
  throw Error(Code::invalid_argument, "max_output is at most 16777216 here; /exec/stream has no such limit");
}

CommandSpec parse_streamed(const Context& context, std::string_view text) {
  Fields fields(text);
  CommandSpec spec = take_awaited_command(context, fields);
  fields.require_no_others();
  return spec;
}

CommandSpec parse_spawned(const Context& context, std::string_view text) {
  Fields fields(text);
  CommandSpec spec = take_command(context, fields, ProcessKind::spawned);
  take_streams(fields, spec);
  fields.require_no_others();
  return spec;
}

CommandSpec parse_shell(const Context& context, std::string_view text) {
  Fields fields(text);
  CommandSpec spec = take_setting(context, fields, ProcessKind::shell);
  fields.require_no_others();
  return spec;
}

Task<> exec(Context& context) {
  const std::string text = co_await read_json(context.exchange);
  std::optional<std::string> stdin_bytes;
  const CommandSpec spec = with_key_applied(context, parse_collected(context, text, stdin_bytes));

  PrefixedInput input(stdin_bytes.value_or(""), nullptr);
  async::CollectedOutput output;
  async::CollectedOutput error_output;
  const auto call = co_await context.call();
  const wire::Exit exit =
      co_await run_command(*call, spec, stdin_bytes ? &input : nullptr, output, error_output);
  const boost::json::object object = object_of(exit);
  co_await context.reply.collected(object, output.bytes, error_output.bytes);
}

Task<> exec_stream(Context& context) {
  std::string read_beyond;
  const std::string line = co_await read_json_line(context.exchange, read_beyond);
  const CommandSpec spec = with_key_applied(context, parse_streamed(context, line));
  const bool has_stdin = !read_beyond.empty() || context.exchange.has_unread_body() ||
                         (spec.resumption && spec.resumption->input_offset > 0);
  PrefixedInput input(std::move(read_beyond), &context.exchange);

  Reply& reply = context.reply;
  reply.stream_as(kFramesType);
  context.exchange.allow_stalls();
  const auto call = co_await context.call();
  const wire::Exit exit =
      co_await run_command(*call, spec, has_stdin ? &input : nullptr, reply.data(), reply.error_output());
  co_await reply.finish(to_json(exit));
}

template <auto parse>
Task<> start(Context& context) {
  const std::string text = co_await read_json(context.exchange);
  const CommandSpec spec = with_key_applied(context, parse(context, text));
  const auto call = co_await context.call();
  const wire::ProcessInfo info = co_await start_process(*call, spec);
  co_await context.reply.json(201, to_json(info));
}

constexpr std::array kCommandRoutes{
    Route{"POST", "v1/sandboxes/*/exec", "resume", exec, on_sandbox(Right::sandbox_exec)},
    Route{"POST", "v1/sandboxes/*/exec/stream", "resume stdin_offset stdout_offset stderr_offset",
          exec_stream, on_sandbox(Right::sandbox_exec)},
    Route{"POST", "v1/sandboxes/*/processes", "resume", start<parse_spawned>,
          on_sandbox(Right::sandbox_exec)},
    Route{"POST", "v1/sandboxes/*/shells", "resume", start<parse_shell>, on_sandbox(Right::sandbox_exec)},
};

}  // namespace

std::span<const Route> command_routes() { return kCommandRoutes; }

}  // namespace dsec::api
