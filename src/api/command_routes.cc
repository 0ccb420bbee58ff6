#include <array>

#include "api/body.h"
#include "api/messages.h"
#include "api/route.h"
#include "node/commands.h"

namespace dsec::api {
namespace {

using async::Task;

constexpr int64_t kMaxCollectedBytes = 16 * kMiB;

Task<> exec(Context& context) {
  const std::string text = co_await read_json(context.exchange);
  std::optional<std::string> stdin_bytes;
  node::CommandSpec spec = parse_command(text, &stdin_bytes);
  spec.max_output = spec.max_output.value_or(kMaxCollectedBytes);
  if (spec.max_output > kMaxCollectedBytes) {
    throw Error(Code::invalid_argument,
                "max_output is at most 16777216 here; /exec/stream has no such limit");
  }

  PrefixedInput input(stdin_bytes.value_or(""), nullptr);
  CollectedOutput output;
  CollectedOutput error_output;
  const auto call = co_await context.node.call(context.subject, context.exchange.hangup());
  const wire::Exit exit =
      co_await run_command(*call, spec, stdin_bytes ? &input : nullptr, output, error_output);
  co_await context.reply.json(200, to_json(exit, output.bytes, error_output.bytes));
}

Task<> exec_stream(Context& context) {
  std::string read_beyond;
  const std::string line = co_await read_json_line(context.exchange, read_beyond);
  const node::CommandSpec spec = parse_command(line, nullptr);
  const bool has_stdin = !read_beyond.empty() || context.exchange.has_unread_body();
  PrefixedInput input(std::move(read_beyond), &context.exchange);

  Reply& reply = context.reply;
  reply.stream_as(kFramesType);
  context.exchange.allow_stalls();
  const auto call = co_await context.node.call(context.subject, context.exchange.hangup());
  const wire::Exit exit =
      co_await run_command(*call, spec, has_stdin ? &input : nullptr, reply.data(), reply.error_output());
  co_await reply.finish(to_json(exit));
}

constexpr std::array kRoutes{
    Route{"POST", "v1/sandboxes/*/exec", "", exec},
    Route{"POST", "v1/sandboxes/*/exec/stream", "", exec_stream},
};

}  // namespace

std::span<const Route> command_routes() { return kRoutes; }

}  // namespace dsec::api
