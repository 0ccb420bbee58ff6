#include <array>

#include "api/body.h"
#include "api/messages.h"
#include "api/route.h"
#include "base/text.h"
#include "codec/fields.h"
#include "node/process_calls.h"

// The routes for a process that has been started.
namespace dsec::api {
namespace {

using async::Task;

node::ReadSpec read_spec_of(const Context& context) {
  const std::string patience = context.query("patience").value_or("0");
  const auto seconds = parse_number<double>(patience);
  if (!seconds) {
    throw Error(Code::invalid_argument, "patience must be a number of seconds, not " + quote(patience));
  }
  const std::string on_hangup = context.query("on_hangup").value_or("leave");
  if (on_hangup != "leave" && on_hangup != "wait") {
    throw Error(Code::invalid_argument, "on_hangup must be leave or wait, not " + quote(on_hangup));
  }
  return {.reader = context.query("reader"),
          .offsets = context.offsets(),
          .follows = context.flag("follow", true),
          .patience = {*seconds, on_hangup == "wait"}};
}

Task<> list_processes(Context& context) {
  const auto call = co_await context.call();
  const auto infos = co_await list_processes(*call);
  co_await context.reply.json(200, to_json(infos));
}

Task<> inspect_process(Context& context) {
  const bool waits = context.flag("wait", false);
  const auto call = co_await context.call();
  const wire::ProcessInfo info = co_await inspect_process(*call, context.part, waits);
  co_await context.reply.json(200, to_json(info));
}

Task<> kill(Context& context) {
  const auto call = co_await context.call();
  const wire::ProcessInfo info = co_await kill_process(*call, context.part);
  co_await context.reply.json(200, to_json(info));
}

Task<> output(Context& context) {
  const node::ReadSpec spec = read_spec_of(context);
  Reply& reply = context.reply;
  reply.stream_as(kFramesType);
  context.exchange.allow_stalls();
  const auto call = co_await context.call();
  if (dismiss_while_paused(*call, context.part, spec)) {
    co_await reply.preface(to_json(spec.offsets));
    co_return co_await reply.finish("{}");
  }
  const wire::Offsets offsets = co_await begin_reading(*call, context.part, spec);
  co_await reply.preface(to_json(offsets));
  const auto exit = co_await relay_output(*call, wire::kUnlimited, reply.data(), reply.error_output());
  const std::string ending = exit ? to_json(*exit) : "{}";
  co_await reply.finish(ending);
}

Task<> input(Context& context) {
  const node::WriteSpec spec{.writer = context.query("writer"),
                             .offset = context.bytes("offset").value_or(0),
                             .closes = context.flag("close", false)};
  context.exchange.allow_stalls();
  const auto call = co_await context.call();
  co_await write_input(*call, context.part, spec, context.exchange);
  co_await context.reply.no_content();
}

Task<> signal(Context& context) {
  const std::string text = co_await read_json(context.exchange);
  Fields fields(text);
  int64_t number = 0;
  std::optional<std::string> name;
  fields.take("signal", number);
  fields.take("id", name);
  fields.require_no_others();
  const auto call = co_await context.call();
  co_await signal_process(*call, context.part, number, name);
  co_await context.reply.no_content();
}

Task<> resize(Context& context) {
  const std::string text = co_await read_json(context.exchange);
  Fields fields(text);
  node::TerminalSize size{0, 0};
  fields.take("rows", size.rows);
  fields.take("columns", size.columns);
  fields.require_no_others();
  const auto call = co_await context.call();
  co_await resize_terminal(*call, context.part, size);
  co_await context.reply.no_content();
}

constexpr std::array kProcessRoutes{
    Route{"GET", "v1/sandboxes/*/processes", "", list_processes, on_sandbox(Right::sandbox_read)},
    Route{"GET", "v1/sandboxes/*/processes/*", "wait", inspect_process, on_sandbox(Right::sandbox_exec)},
    Route{"DELETE", "v1/sandboxes/*/processes/*", "", kill, on_sandbox(Right::sandbox_exec)},
    Route{"GET", "v1/sandboxes/*/processes/*/output",
          "stdout_offset stderr_offset follow reader patience on_hangup", output,
          on_sandbox(Right::sandbox_exec)},
    Route{"POST", "v1/sandboxes/*/processes/*/stdin", "writer offset close", input,
          on_sandbox(Right::sandbox_exec)},
    Route{"POST", "v1/sandboxes/*/processes/*/signal", "", signal, on_sandbox(Right::sandbox_exec)},
    Route{"POST", "v1/sandboxes/*/processes/*/resize", "", resize, on_sandbox(Right::sandbox_exec)},
};

}  // namespace

std::span<const Route> process_routes() { return kProcessRoutes; }

}  // namespace dsec::api
