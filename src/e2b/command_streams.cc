#include <fmt/format.h>

#include <boost/algorithm/string/case_conv.hpp>
#include <boost/json/serialize.hpp>
#include <boost/json/value_from.hpp>
#include <cstring>

#include "base/text.h"
#include "base/units.h"
#include "codec/base64.h"
#include "codec/json.h"
#include "e2b/commands.h"
#include "e2b/errors.h"
#include "e2b/routes.h"
#include "e2b/rpc.h"
#include "e2b/users.h"

// The two calls that follow a command's output.
namespace dsec::e2b {
namespace {

constexpr const char* kCommandPing = R"({"event":{"keepalive":{}}})";
constexpr const char* kBash = "/bin/bash";
constexpr size_t kLongestArgument = 128 * kKiB - 1;
constexpr size_t kLongestListing = 16 * kKiB;

struct Start {
  json::object request;
  std::string listing;  // Without the variables, which may be secrets.
  std::string cwd;
};

// The kernel takes no argument so long, and so the shell reads it from a descriptor.
void pass_long_script(json::object& request, const std::vector<std::string>& arguments) {
  if (arguments.size() != 3 || arguments[0] != "-l" || arguments[1] != "-c" ||
      arguments[2].size() <= kLongestArgument)
    return;
  request.erase("argv");
  request["command"] = fmt::format("exec \"$0\" -l -c '. /dev/fd/8' 8<<'{0}'\nexec 8<&-; {1}\n{0}\n",
                                   random_hex(16), arguments[2]);
}

Start translate_start(Fields& fields, const Visit& visit, const std::string& user) {
  Start start;
  std::string program;
  std::vector<std::string> arguments;
  Strings env;
  Fields process = fields_within(fields, "process");
  process.require("cmd", program);
  process.take("args", arguments);
  process.take_secret("envs", env);
  process.take("cwd", start.cwd);
  process.require_no_others();
  bool keeps_stdin = true;
  std::optional<std::string> tag;
  fields.take("stdin", keeps_stdin);
  fields.take("tag", tag);
  const bool has_terminal = fields.find("pty") != nullptr;
  fields.require_no_others();

  for (const char* const name : {"USER", "LOGNAME"}) env.emplace(name, user.substr(0, user.find(':')));
  env.emplace("E2B_SANDBOX", "true");
  env.emplace("E2B_SANDBOX_ID", visit.subject);
  json::array argv(arguments.begin(), arguments.end());
  json::object listing;
  listing["config"] = {{"cmd", program}, {"args", argv}};
  if (!start.cwd.empty()) listing["config"].get_object()["cwd"] = start.cwd;
  if (tag) listing["tag"] = *tag;
  start.listing = json::serialize(listing);
  argv.emplace(argv.begin(), program);
  start.request = {{"argv", std::move(argv)},
                   {"env", json::value_from(env)},
                   {"user", user},
                   {"tty", has_terminal},
                   {"open_stdin", keeps_stdin || has_terminal}};
  if (has_terminal) take_terminal_size(fields, start.request);
  if (const std::optional<double> limit = time_limit_of(visit)) start.request["timeout"] = *limit;
  if (program == kBash) pass_long_script(start.request, arguments);
  return start;
}

// The SDK asks for bash, and E2B for a home, whatever the image has. False if neither was the trouble.
bool make_do(json::object& request, const Error& error, bool has_chosen_cwd) {
  if (error.code() == Code::bad_workdir) return !has_chosen_cwd && request.erase("cwd") > 0;
  json::value* const argv = request.if_contains("argv");
  if (error.code() != Code::command_not_found || error.fault() != Fault::request || argv == nullptr ||
      argv->at(0) != kBash)
    return false;
  argv->at(0) = "/bin/sh";
  return true;
}

// Its id makes it happen once, however often a gateway loses the node.
Task<json::object> spawn_once(Visit& visit, const json::object& request) {
  Ask ask = visit.ask("POST", {"processes"});
  ask.json = request;
  (*ask.json)["id"] = "e2b-" + random_hex(8);
  try {
    co_return co_await visit.api.call(ask);
  } catch (const Error& error) {
    if (error.code() != Code::unavailable) throw;
  }
  ask.query.emplace_back("resume", "true");
  co_return co_await foreign::call_patiently(visit.api, ask);
}

Task<json::object> spawn(Visit& visit, Start& start) {
  for (;;) {
    try {
      co_return co_await spawn_once(visit, start.request);
    } catch (const Error& error) {
      if (!make_do(start.request, error, !start.cwd.empty())) throw;
    }
  }
}

// As envd, which is written in Go, tells it.
std::string describe_end(const json::object& exit) {
  const std::string outcome = codec::field_or<std::string>(exit, "outcome", {});
  if (outcome == "timed_out") throw timed_out("the command was killed at its timeout");
  const int code = exit.at("exit_code").to_number<int>();
  const bool has_exited = outcome == "exited" || code <= 128;
  const char* const signal = ::sigdescr_np(code - 128);
  std::string status = fmt::format("exit status {}", code);
  if (!has_exited) status = "signal: " + boost::to_lower_copy(std::string(signal != nullptr ? signal : "?"));
  json::object end{{"exitCode", has_exited ? code : -1}, {"exited", has_exited}, {"status", status}};
  if (code != 0) end["error"] = outcome == "out_of_memory" ? status + " (out of memory)" : status;
  return R"({"event":{"end":)" + json::serialize(end) + "}}";
}

class Narrator : public foreign::Listener {
 public:
  Narrator(Visit& visit, Outflow& outflow, const json::object& process)
      : visit_(visit), outflow_(outflow), process_(process), has_terminal_(process.at("tty").as_bool()) {}

  Task<> narrate(foreign::Position& position) {
    const std::string start =
        fmt::format(R"({{"event":{{"start":{{"pid":{}}}}}}})", codec::field_or(process_, "pid", 0));
    co_await outflow_.send(start);
    const Ask ask = visit_.ask("GET", {"processes", std::string(process_.at("id").as_string()), "output"});
    const json::object exit = co_await foreign::follow_output(outflow_.api, ask, *this, position);
    Ask wait = visit_.ask("GET", {"processes", std::string(process_.at("id").as_string())});
    wait.query.emplace_back("wait", "true");  // For the log, so that a replay waits here too.
    co_await foreign::try_call(visit_.api, wait);
    const std::string end = describe_end(exit);
    co_await outflow_.send(end);
  }

  Task<> data(std::string_view bytes, bool is_error_output) override {
    const char* const stream = has_terminal_ ? "pty" : is_error_output ? "stderr" : "stdout";
    const std::string message =
        fmt::format(R"({{"event":{{"data":{{"{}":"{}"}}}}}})", stream, codec::to_base64(bytes));
    co_await outflow_.send(message);
  }

 private:
  Visit& visit_;
  Outflow& outflow_;
  const json::object& process_;
  bool has_terminal_;
};

}  // namespace

Task<> start_command(Visit& visit, const Sandbox& sandbox) {
  Fields fields = co_await read_only_envelope(visit);
  Users users(visit, sandbox);
  co_await users.load();
  Start start = translate_start(fields, visit, users.acting());
  if (!start.cwd.empty() || sandbox.text("workdir") == "/") {
    const std::string cwd = co_await users.resolve(start.cwd);
    start.request["cwd"] = codec::as_text(cwd);
  }
  const json::object process = co_await spawn(visit, start);

  Ask note = visit.ask("PUT", {"notes", std::string(process.at("id").as_string())});
  const bool is_noted = start.listing.size() <= kLongestListing;
  note.json = {{"text", start.listing}, {"passing", true}};
  if (is_noted) co_await foreign::try_call(visit.api, note);

  // A command may be long, and run for hours.
  fields = Fields("{}");
  start = Start();
  note.json.reset();

  Outflow outflow(visit, kCommandPing);
  Narrator narrator(visit, outflow, process);
  foreign::Position position;
  Task<> narration = narrator.narrate(position);
  co_await outflow.carry(std::move(narration), std::nullopt);  // The process has the time limit.

  note.method = "DELETE";
  if (is_noted) co_await foreign::try_call(visit.api, note);
}

// As at E2B, it gets only what is written from now on.
Task<> connect_to_command(Visit& visit, const Sandbox& /*sandbox*/) {
  Fields fields = co_await read_only_envelope(visit);
  const std::optional<double> time_limit = time_limit_of(visit);
  const json::object process = co_await select_process(visit, fields);
  Outflow outflow(visit, kCommandPing);
  Narrator narrator(visit, outflow, process);
  foreign::Position position{.offsets = {process.at("stdout_size").to_number<uint64_t>(),
                                         process.at("stderr_size").to_number<uint64_t>()},
                             .may_skip = true};
  Task<> narration = narrator.narrate(position);
  co_await outflow.carry(std::move(narration), time_limit);
}

}  // namespace dsec::e2b
