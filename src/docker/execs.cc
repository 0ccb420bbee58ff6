#include <boost/json/serialize.hpp>
#include <boost/json/value_from.hpp>

#include "base/clock.h"
#include "base/text.h"
#include "codec/json.h"
#include "docker/container.h"
#include "docker/options.h"
#include "docker/routes.h"
#include "docker/streams.h"
#include "docker/untold_failures.h"

// An exec is a passing note of its sandbox until it starts, and then a spawned process of the same name.
namespace dsec::docker {
namespace {

struct Exec {
  std::string sandbox;
  std::string name;

  Ask about_note(const char* method) const { return ask_sandbox(method, sandbox, {"notes", name}); }
  Ask about_process() const { return ask_sandbox("GET", sandbox, {"processes", name}); }
};

Objection no_such_exec(const Visit& visit) { return {404, "No such exec instance: " + visit.subject}; }

Exec exec_with_id(std::string_view id, std::string sandbox) {
  return {std::move(sandbox), "exec-" + std::string(id.substr(id.size() - kOwnDigits))};
}

Exec exec_of(const Visit& visit) {
  const std::optional<std::string> sandbox = sandbox_in(visit.subject);
  if (!sandbox) throw no_such_exec(visit);
  return exec_with_id(visit.subject, *sandbox);
}

bool is_absence(const Error& error) {
  return error.code() == Code::not_found || error.code() == Code::process_not_found ||
         error.code() == Code::sandbox_not_found || error.code() == Code::sandbox_stopped;
}

// Docker tells of these by the exec's output and exit code.
bool is_failure_to_start(const Error& error) {
  constexpr std::array kCodes{Code::command_not_found, Code::command_not_executable, Code::bad_workdir,
                              Code::unknown_user, Code::sandbox_interfered};
  return error.fault() != Fault::platform && std::ranges::count(kCodes, error.code()) > 0;
}

json::object draft_of(json::object body) {
  Options options(std::move(body), "");
  const std::vector<std::string> argv = options.words("Cmd");
  if (argv.empty()) throw Objection(400, "No exec command specified");
  json::object process = describe_streams(options.flag("Tty"), options.terminal_size("ConsoleSize"),
                                          options.flag("AttachStdin"));
  process["argv"] = json::value_from(argv);
  process["env"] = options.variables("Env");
  if (const std::string user = options.text("User"); !user.empty()) process["user"] = user;
  if (const std::string path = options.text("WorkingDir"); !path.empty()) process["cwd"] = path;
  json::object draft{{"process", process},
                     {"stdout", options.flag("AttachStdout")},
                     {"stderr", options.flag("AttachStderr")},
                     {"at", unix_now()}};
  options.ignore({"Container", "Detach", "DetachKeys", "detachKeys"});
  options.refuse_others();
  return draft;
}

Task<std::optional<json::object>> find_draft(Visit& visit, const Exec& exec) {
  const Ask ask = exec.about_note("GET");
  try {
    const json::object note = co_await foreign::call_patiently(visit.api, ask);
    co_return foreign::parse_object(text_at(note, "text"), "an exec's note");
  } catch (const Error& error) {
    if (!is_absence(error)) throw;
  }
  co_return std::nullopt;
}

// In its draft's place, since the process itself may know nothing of it.
Task<> keep_failure(Visit& visit, const Exec& exec, const Error& failure) {
  json::object note;
  note["failure"] = codec::object_of(failure);
  Ask ask = exec.about_note("PUT");
  ask.json.emplace()["text"] = json::serialize(note);
  (*ask.json)["passing"] = true;
  foreign::Api lasting(visit.api, true);
  co_await foreign::try_call(lasting, ask);
}

// The note goes last, so that there is no moment with neither.
Task<std::optional<Error>> spawn(Visit& visit, const Exec& exec, json::object process) {
  Ask ask = ask_sandbox("POST", exec.sandbox, {"processes"});
  process["id"] = exec.name;
  ask.json = std::move(process);
  std::optional<Error> failure;
  try {
    co_await visit.api.call(ask);
  } catch (const Error& error) {
    if (!is_failure_to_start(error)) throw;
    failure = error;
  }
  const Ask removal = exec.about_note("DELETE");
  co_await foreign::try_call(visit.api, removal);
  co_return failure;
}

Task<> relay(Visit& visit, const Exec& exec, Streams& streams, bool feeds) {
  if (feeds) streams.feed(exec.sandbox, exec.name, true);
  Ask ask = exec.about_process();
  ask.path.emplace_back("output");
  foreign::Position position;
  co_await foreign::follow_output(visit.api, ask, streams, position);
}

// Null if it has not started.
Task<std::optional<json::object>> describe_process(Visit& visit, const Exec& exec) {
  const Ask ask = exec.about_process();
  json::object state;
  try {
    const json::object process = co_await foreign::call_patiently(visit.api, ask);
    const json::value& exit = process.at("exit");
    state["Running"] = exit.is_null();
    state["ExitCode"] = exit.is_null() ? json::value() : exit.at("exit_code");
    state["Pid"] = codec::field_or(process, "pid", 0);
  } catch (const Error& error) {
    if (is_absence(error)) co_return std::nullopt;
    if (!is_failure_to_start(error)) throw;
    state["ExitCode"] = exit_code_for(error);
  }
  co_return state;
}

}  // namespace

Task<> create_exec(Visit& visit) {
  json::object body = co_await visit.read_body();
  const Container container = co_await find_container(visit, visit.subject);
  container.require_running();
  container.require_unpaused();
  co_await visit.untold.tell(visit, container);
  const std::string id = id_in(container.sandbox(), random_hex(kOwnDigits / 2));
  Ask ask = exec_with_id(id, container.sandbox()).about_note("PUT");
  ask.json.emplace()["text"] = json::serialize(draft_of(std::move(body)));
  (*ask.json)["passing"] = true;
  co_await visit.api.call(ask);
  json::object answer;
  answer["Id"] = id;
  co_await visit.answer(201, answer);
}

Task<> start_exec(Visit& visit) {
  json::object body = co_await visit.read_body();
  const double asked_at = unix_now();
  Options options(std::move(body), "");
  const Exec exec = exec_of(visit);
  const std::optional<json::object> draft = co_await find_draft(visit, exec);
  if (!draft || !draft->contains("process")) {
    const std::optional<json::object> state = co_await describe_process(visit, exec);
    throw state ? conflict("exec " + visit.subject + " has been started already") : no_such_exec(visit);
  }
  const Container container = co_await find_container(visit, visit.subject);
  container.require_running();
  container.require_unpaused();

  json::object process = draft->at("process").as_object();
  const bool is_detached = options.flag("Detach");
  const bool feeds =
      process.at("open_stdin").as_bool() && !is_detached && visit.exchange.request().wants_tunnel;
  for (const auto& field :
       describe_streams(process.at("tty").as_bool(), options.terminal_size("ConsoleSize"), feeds))
    process[field.key()] = field.value();
  const std::optional<Error> refusal = co_await spawn(visit, exec, std::move(process));
  if (is_detached && refusal) throw Objection(400, describe_start_failure(*refusal));
  if (is_detached) co_return co_await visit.exchange.respond(200, "text/plain", {});

  const Wanted wanted{draft->at("stdout").as_bool(), draft->at("stderr").as_bool(), options.flag("Tty")};
  Streams streams(visit, wanted);
  const double reaction = std::clamp(asked_at - draft->at("at").to_number<double>(), 0.0, 60.0);
  const std::string excuse = refusal ? "exec failed: " + describe_start_failure(*refusal) + "\r\n" : "";
  std::optional<Error> failure;
  co_await visit.untold.begin_stream(visit, exec.sandbox);
  try {
    co_await streams.open(async::from_seconds(reaction));
    Task<> sending = refusal ? streams.data(excuse, false) : relay(visit, exec, streams, feeds);
    co_await std::move(sending);
  } catch (const std::exception&) {
    failure = streams.explain(current_error());
  }
  const Error* const ours = failure && failure->fault() == Fault::platform ? &*failure : nullptr;
  if (ours != nullptr) co_await keep_failure(visit, exec, *ours);
  co_await visit.untold.end_stream(visit, exec.sandbox, ours);
  co_await streams.close(failure);
}

Task<> inspect_exec(Visit& visit) {
  const Exec exec = exec_of(visit);
  const std::optional<json::object> note = co_await find_draft(visit, exec);
  if (note && note->contains("failure")) {
    co_await UntoldFailures::note_told(visit, exec.sandbox);
    throw codec::error_from(note->at("failure"));
  }
  const std::optional<json::object> state = co_await describe_process(visit, exec);
  if (!note && !state) throw no_such_exec(visit);
  json::object answer = state.value_or(json::object());
  answer.emplace("Running", false);
  answer.emplace("ExitCode", nullptr);
  answer.emplace("Pid", 0);
  answer["ID"] = visit.subject;
  answer["ContainerID"] = id_in(exec.sandbox, std::string(kOwnDigits, '0'));
  co_await visit.answer(200, answer);
}

Task<> resize_exec(Visit& visit) {
  const Exec exec = exec_of(visit);
  co_await resize(visit, exec.sandbox, exec.name);
}

}  // namespace dsec::docker
