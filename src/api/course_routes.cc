#include <array>
#include <boost/json/serialize.hpp>

#include "api/body.h"
#include "api/messages.h"
#include "api/route.h"
#include "base/text.h"
#include "codec/fields.h"
#include "node/main_process.h"
#include "node/process_calls.h"

// The routes for a sandbox's main process, deadline and notes.
namespace dsec::api {
namespace {

using async::Task;

Task<> launch_main(Context& context) {
  const std::string text = co_await read_json(context.exchange);
  Fields fields(text);
  node::CommandSpec spec{.kind = wire::ProcessKind::spawned};
  fields.take("command", spec.command);
  fields.take("argv", spec.argv);
  double least_life = 0;
  fields.take("revive", spec.revives);
  fields.take("least_life", least_life);
  take_streams(fields, spec);
  fields.require_no_others();
  node::require_range<double>("least_life", least_life, 0, 60);
  const auto sandbox = co_await context.node.require_live(context.subject);
  const auto call = co_await context.call();
  co_await node::start_main(*call, sandbox, spec, async::from_seconds(least_life));
  co_await context.reply.json(201, to_json(sandbox->info()));
}

int64_t run_of(const Context& context) {
  const std::string text = context.query("run").value_or("1");
  const int64_t run = parse_number<int64_t>(text).value_or(0);
  if (run < 1) throw Error(Code::invalid_argument, "run must be a number from 1, not " + quote(text));
  return run;
}

node::MainWait main_wait_of(const Context& context, const std::string& until) {
  using Until = node::MainWait::Until;
  node::require_one_of("until", until, {"started", "ended", "gone"});
  node::MainWait wait{.run = run_of(context)};
  if (until != "gone") wait.until = until == "started" ? Until::started : Until::ended;
  if (const auto timeout = context.query("timeout")) {
    const double seconds = parse_number<double>(*timeout).value_or(-1);
    node::validate_seconds("timeout", seconds);
    wait.patience = async::from_seconds(seconds);
  }
  return wait;
}

Task<> watch_main(Context& context) {
  const std::optional<std::string> until = context.query("until");
  const node::MainWait wait = main_wait_of(context, until.value_or("gone"));
  const auto sandbox = context.node.find_live(context.subject);
  if (!sandbox) {
    const node::SandboxInfo ended = co_await context.node.inspect(context.subject);
    co_return co_await context.reply.json(200, to_json(ended));
  }
  if (until) co_await node::await_main(*sandbox, wait, context.exchange.hangup());
  co_await context.reply.json(200, to_json(sandbox->info()));
}

// The first preface says that a sandbox which stops with its main process will now wait for this reader.
Task<> read_main(Context& context) {
  const node::MainWait wait{.until = node::MainWait::Until::started, .run = run_of(context)};
  const node::ReadSpec spec{.offsets = context.offsets(), .follows = context.flag("follow", true)};
  const std::string process = node::MainRun{.number = wait.run}.process();
  const auto sandbox = co_await context.node.require_live(context.subject);
  node::Sandbox::Activity activity(*sandbox);
  activity.quieten();
  Reply& reply = context.reply;
  reply.stream_as(kFramesType);
  context.exchange.allow_stalls();
  co_await reply.preface("{}");
  if (spec.follows) co_await node::await_main(*sandbox, wait, context.exchange.hangup());
  const auto call = co_await context.call();
  call->quieten();
  const wire::Offsets offsets = co_await node::begin_reading(*call, process, spec, true);
  co_await reply.preface(to_json(offsets));
  const auto exit = co_await node::relay_output(*call, wire::kUnlimited, reply.data(), reply.error_output());
  const std::string ending = exit ? to_json(*exit) : "{}";
  co_await reply.finish(ending);
}

Task<> set_deadline(Context& context) {
  const std::string text = co_await read_json(context.exchange);
  Fields fields(text);
  const std::optional<node::Deadline> deadline = take_deadline(fields);
  fields.require_no_others();
  if (deadline && deadline->pauses && !context.caller.is_administrator())
    context.caller.require(Right::sandbox_pause, context.place);
  const auto sandbox = co_await context.node.require_live(context.subject);
  const std::function<void(node::Course&)> change = [&](node::Course& course) { course.deadline = deadline; };
  co_await sandbox->change_course(change);
  co_await context.reply.json(200, to_json(sandbox->info()));
}

Task<> put_note(Context& context) {
  const std::string body = co_await read_json(context.exchange);
  Fields fields(body);
  std::string text;
  bool is_passing = false;
  fields.require("text", text);
  fields.take("passing", is_passing);
  fields.require_no_others();
  const auto sandbox = co_await context.node.require_live(context.subject);
  const std::function<void(node::Course&)> change = [&](node::Course& course) {
    course.notes[context.part] = text;
    node::validate_notes(course.notes);
  };
  if (is_passing) {
    sandbox->passing_notes.put(context.part, std::move(text));
  } else {
    co_await sandbox->change_course(change);
  }
  co_await context.reply.no_content();
}

template <bool kTakes>
Task<> read_note(Context& context) {
  const auto sandbox = co_await context.node.require_live(context.subject);
  const std::string* const passing = sandbox->passing_notes.find(context.part);
  const node::Strings& lasting = sandbox->record().course.notes;
  if (passing == nullptr && !lasting.contains(context.part))
    throw Error(Code::not_found, "the sandbox has no note " + quote(context.part));
  const std::string body = boost::json::serialize(
      boost::json::object{{"text", passing != nullptr ? *passing : lasting.at(context.part)}});
  const std::function<void(node::Course&)> change = [&](node::Course& course) {
    course.notes.erase(context.part);
  };
  if (kTakes && passing == nullptr) co_await sandbox->change_course(change);
  if (kTakes) sandbox->passing_notes.remove(context.part);
  co_await context.reply.json(200, body);
}

constexpr std::array kCourseRoutes{
    Route{"POST", "v1/sandboxes/*/main", "", launch_main, on_sandbox(Right::sandbox_exec)},
    Route{"GET", "v1/sandboxes/*/main", "until run timeout", watch_main, on_sandbox(Right::sandbox_read)},
    Route{"GET", "v1/sandboxes/*/main/output", "run follow stdout_offset stderr_offset", read_main,
          on_sandbox(Right::sandbox_exec)},
    Route{"PUT", "v1/sandboxes/*/deadline", "", set_deadline, on_sandbox(Right::sandbox_stop)},
    Route{"PUT", "v1/sandboxes/*/notes/*", "", put_note, on_sandbox(Right::sandbox_exec)},
    Route{"GET", "v1/sandboxes/*/notes/*", "", read_note<false>, on_sandbox(Right::sandbox_exec)},
    Route{"DELETE", "v1/sandboxes/*/notes/*", "", read_note<true>, on_sandbox(Right::sandbox_exec)},
};

}  // namespace

std::span<const Route> course_routes() { return kCourseRoutes; }

}  // namespace dsec::api
