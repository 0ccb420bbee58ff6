#include "e2b/commands.h"

#include <boost/json/serialize.hpp>
#include <csignal>

#include "base/text.h"
#include "codec/base64.h"
#include "codec/json.h"
#include "e2b/routes.h"
#include "e2b/rpc.h"

namespace dsec::e2b {
namespace {

class HeldBytes : public async::Input {
 public:
  explicit HeldBytes(std::string_view bytes) : rest_(bytes) {}

  Task<size_t> read(std::span<char> buffer) override {
    const size_t count = rest_.copy(buffer.data(), buffer.size());
    rest_.remove_prefix(count);
    co_return count;
  }
  void abandon() override {}

 private:
  std::string_view rest_;
};

Task<std::vector<json::object>> list_running(Visit& visit) {
  const Ask ask = visit.ask("GET", {"processes"});
  json::object listing = co_await foreign::call_patiently(visit.api, ask);
  std::vector<json::object> running;
  for (json::value& process : listing.at("processes").as_array()) {
    if (process.at("exit").is_null() && !process.at("pid").is_null())
      running.push_back(std::move(process.as_object()));
  }
  co_return running;
}

Ask ask_process(const Visit& visit, const char* method, const json::object& process, const char* verb) {
  Ask ask = visit.ask(method, {"processes", std::string(process.at("id").as_string())});
  if (verb != nullptr) ask.path.emplace_back(verb);
  return ask;
}

// Without its note, as after a restart, there is still the start of its command line.
Task<json::object> describe_command(Visit& visit, const json::object& process) {
  const Ask ask = visit.ask("GET", {"notes", std::string(process.at("id").as_string())});
  json::object command;
  try {
    const json::object note = co_await visit.api.call(ask);
    command = foreign::parse_object(note.at("text").as_string(), "a command's note");
  } catch (const Error& error) {
    if (error.code() != Code::not_found && error.code() != Code::permission_denied) throw;
    command["config"].emplace_object()["cmd"] = process.at("command");
  }
  command["pid"] = process.at("pid");
  co_return command;
}

std::string take_input(Fields& fields) {
  Fields input = fields_within(fields, "input");
  std::string text;
  input.take("stdin", text);
  input.take("pty", text);
  input.require_no_others();
  return codec::decode_base64("input", text);
}

Task<> feed(Visit& visit, const json::object& process, std::string_view bytes) {
  HeldBytes input(bytes);
  Ask ask = ask_process(visit, "POST", process, "stdin");
  ask.input = &input;
  co_await visit.api.call(ask);
}

Task<> feed_envelopes(Visit& visit, Outflow& outflow) {
  Visit timed{visit.exchange, outflow.api, visit.settings, visit.token, visit.subject};
  json::object process;
  for (;;) {
    std::optional<Fields> fields = co_await read_envelope(timed);
    if (!fields) break;
    if (fields->find("start") != nullptr) {
      Fields start = fields_within(*fields, "start");
      process = co_await select_process(timed, start);
    } else if (fields->find("data") != nullptr) {
      if (process.empty()) throw Error(Code::invalid_argument, "the first message must be the start");
      Fields data = fields_within(*fields, "data");
      const std::string bytes = take_input(data);
      co_await feed(timed, process, bytes);
    } else {
      fields->find("keepalive");
      fields->require_no_others();
    }
  }
  co_await outflow.send("{}");
}

}  // namespace

Task<json::object> select_process(Visit& visit, Fields& fields) {
  Fields selector = fields_within(fields, "process");
  fields.require_no_others();
  std::optional<int64_t> pid;
  std::optional<std::string> tag;
  selector.take("pid", pid);
  selector.take("tag", tag);
  selector.require_no_others();
  if (pid.has_value() == tag.has_value())
    throw Error(Code::invalid_argument, "give a process's pid or its tag");
  std::vector<json::object> running = co_await list_running(visit);
  for (json::object& process : running) {
    if (pid && process.at("pid") == *pid) co_return std::move(process);
    if (!tag) continue;
    const json::object command = co_await describe_command(visit, process);
    if (command.contains("tag") && command.at("tag") == json::string(*tag)) co_return std::move(process);
  }
  throw Error(Code::process_not_found,
              "no running command has the " + (pid ? "pid " + std::to_string(*pid) : "tag " + quote(*tag)));
}

void take_terminal_size(Fields& fields, json::object& request) {
  Fields terminal = fields_within(fields, "pty");
  Fields size = fields_within(terminal, "size");
  terminal.require_no_others();
  int64_t rows = 0;
  int64_t columns = 0;
  size.take("rows", rows);
  size.take("cols", columns);
  size.require_no_others();
  request["rows"] = rows;
  request["columns"] = columns;
}

Task<> list_commands(Visit& visit, const Sandbox& /*sandbox*/) {
  const std::vector<json::object> running = co_await list_running(visit);
  json::value answer;
  json::array& commands = answer.emplace_object()["processes"].emplace_array();
  for (const json::object& process : running) {
    json::object command = co_await describe_command(visit, process);
    commands.push_back(std::move(command));
  }
  co_await visit.answer(200, answer);
}

Task<> signal_command(Visit& visit, const Sandbox& /*sandbox*/) {
  Fields fields = co_await visit.read_fields();
  const json::value* const given = fields.find("signal");
  const json::value signal = given != nullptr ? *given : json::value();
  const bool kills = signal == "SIGNAL_SIGKILL" || signal == SIGKILL;
  if (!kills && signal != "SIGNAL_SIGTERM" && signal != SIGTERM)
    throw unsupported("the signal " + quote(json::serialize(signal)));
  const json::object process = co_await select_process(visit, fields);
  Ask ask = ask_process(visit, kills ? "DELETE" : "POST", process, kills ? nullptr : "signal");
  if (!kills) ask.json.emplace()["signal"] = SIGTERM;
  co_await visit.api.call(ask);
  co_await visit.answer_nothing();
}

Task<> resize_terminal(Visit& visit, const Sandbox& /*sandbox*/) {
  Fields fields = co_await visit.read_fields();
  json::object size;
  take_terminal_size(fields, size);
  const json::object process = co_await select_process(visit, fields);
  Ask ask = ask_process(visit, "POST", process, "resize");
  ask.json = std::move(size);
  co_await visit.api.call(ask);
  co_await visit.answer_nothing();
}

Task<> send_input(Visit& visit, const Sandbox& /*sandbox*/) {
  Fields fields = co_await visit.read_fields();
  const std::string bytes = take_input(fields);
  const json::object process = co_await select_process(visit, fields);
  co_await feed(visit, process, bytes);
  co_await visit.answer_nothing();
}

Task<> stream_input(Visit& visit, const Sandbox& /*sandbox*/) {
  const std::optional<double> time_limit = time_limit_of(visit);
  Outflow outflow(visit, {});
  Task<> feeding = feed_envelopes(visit, outflow);
  co_await outflow.carry(std::move(feeding), time_limit);
}

Task<> close_input(Visit& visit, const Sandbox& /*sandbox*/) {
  Fields fields = co_await visit.read_fields();
  const json::object process = co_await select_process(visit, fields);
  Ask ask = ask_process(visit, "POST", process, "stdin");
  ask.query.emplace_back("close", "true");
  co_await visit.api.call(ask);
  co_await visit.answer_nothing();
}

}  // namespace dsec::e2b
