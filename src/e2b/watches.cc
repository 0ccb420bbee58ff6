#include <boost/json/serialize.hpp>

#include "base/text.h"
#include "codec/json.h"
#include "e2b/entries.h"
#include "e2b/routes.h"
#include "e2b/rpc.h"

// A watcher is a watch of its sandbox. Its id is that one's number, after a letter that says whether events
// have entries.
namespace dsec::e2b {
namespace {

constexpr size_t kMostEntriesAtOnce = 1024;  // Each is a call.

struct Watcher {
  std::string number;
  bool has_entries = false;

  std::string id() const { return (has_entries ? 'e' : 'n') + number; }
  Ask ask(const Visit& visit, const char* method) const { return visit.ask(method, {"watches", number}); }
};

Task<Watcher> read_watcher(Visit& visit) {
  Fields fields = co_await visit.read_fields();
  std::string id;
  fields.require("watcherId", id);
  fields.require_no_others();
  if (id.empty() || !parse_number<uint64_t>(id.substr(1)))
    throw Error(Code::not_found, "there is no watcher " + quote(id));
  Watcher watcher{id.substr(1), id[0] == 'e'};
  co_return watcher;
}

Task<Watcher> begin_watch(Visit& visit, Users& users, Fields& fields) {
  Watcher watcher{std::to_string(parse_number<uint64_t>(random_hex(6), 16).value())};
  std::string path;
  bool is_recursive = false;
  fields.take("path", path);
  fields.take("recursive", is_recursive);
  fields.take("includeEntry", watcher.has_entries);
  fields.find("allowNetworkMounts");  // There are none.
  fields.require_no_others();
  co_await users.load();
  path = co_await users.resolve(path);
  Ask ask = users.ask_about("PUT", {"watches", watcher.number}, path);
  if (is_recursive) ask.query.emplace_back("recursive", "true");
  co_await visit.api.call(ask);
  co_return watcher;
}

const char* event_type_of(const json::value& native) {
  if (native == "create") return "EVENT_TYPE_CREATE";
  if (native == "write") return "EVENT_TYPE_WRITE";
  if (native == "remove") return "EVENT_TYPE_REMOVE";
  return native == "move_away" ? "EVENT_TYPE_RENAME" : "EVENT_TYPE_CHMOD";
}

Task<json::array> take_events(Visit& visit, Users& users, const Watcher& watcher, const char* patience) {
  Ask ask = watcher.ask(visit, "GET");
  ask.query.emplace_back("timeout", patience);
  const json::object taken = co_await visit.api.call(ask);
  const std::string directory = std::string(taken.at("path").as_string()) + '/';
  Entries entries(visit, users);
  json::array events;
  for (const json::value& native : taken.at("events").as_array()) {
    const json::value& type = native.at("type");
    json::object event;
    event["name"] = native.at("name");
    event["type"] = event_type_of(type);
    const std::string path = directory + text_at(native, "name");
    try {
      if (watcher.has_entries && type != "remove" && type != "move_away" &&
          events.size() < kMostEntriesAtOnce) {
        json::object entry = co_await entries.stat(path);
        event["entry"] = std::move(entry);
      }
    } catch (const Error& error) {
      if (error.code() != Code::file_error && error.code() != Code::limit_exceeded) throw;
    }
    events.push_back(std::move(event));
  }
  co_return events;
}

// As at E2B, a pause ends it. To ask on would keep a paused VM from its sleep.
Task<> relay_events(Visit& visit, Users& users, const Watcher& watcher, Outflow& outflow) {
  Visit timed{visit.exchange, outflow.api, visit.settings, visit.token, visit.subject};
  co_await outflow.send(R"({"start":{}})");
  for (;;) {
    const json::array events = co_await take_events(timed, users, watcher, "5");
    for (const json::value& event : events) {
      const std::string message = R"({"filesystem":)" + json::serialize(event) + '}';
      co_await outflow.send(message);
    }
    if (!events.empty()) continue;
    const Sandbox sandbox = co_await find_sandbox(timed);
    if (sandbox.is_paused()) throw Error(Code::sandbox_stopped, "sandbox " + sandbox.id() + " is paused");
  }
}

}  // namespace

Task<> stream_events(Visit& visit, const Sandbox& sandbox) {
  Fields fields = co_await read_only_envelope(visit);
  const std::optional<double> time_limit = time_limit_of(visit);
  Users users(visit, sandbox);
  const Watcher watcher = co_await begin_watch(visit, users, fields);
  Outflow outflow(visit, R"({"keepalive":{}})");
  std::exception_ptr failure;
  try {
    Task<> relaying = relay_events(visit, users, watcher, outflow);
    co_await outflow.carry(std::move(relaying), time_limit);
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  foreign::Api lasting(visit.api, true);  // The client's going is how it mostly ends.
  const Ask ending = watcher.ask(visit, "DELETE");
  try {
    co_await lasting.call(ending);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it goes with the sandbox.
  }
  if (failure) std::rethrow_exception(failure);
}

Task<> create_watcher(Visit& visit, const Sandbox& sandbox) {
  Fields fields = co_await visit.read_fields();
  Users users(visit, sandbox);
  const Watcher watcher = co_await begin_watch(visit, users, fields);
  json::value answer;
  answer.emplace_object()["watcherId"] = watcher.id();
  co_await visit.answer(200, answer);
}

Task<> poll_watcher(Visit& visit, const Sandbox& sandbox) {
  const Watcher watcher = co_await read_watcher(visit);
  Users users(visit, sandbox);
  co_await users.load();
  json::array events = co_await take_events(visit, users, watcher, "0");
  json::value answer;
  answer.emplace_object()["events"] = std::move(events);
  co_await visit.answer(200, answer);
}

Task<> remove_watcher(Visit& visit, const Sandbox& /*sandbox*/) {
  const Watcher watcher = co_await read_watcher(visit);
  const Ask ask = watcher.ask(visit, "DELETE");
  co_await visit.api.call(ask);
  co_await visit.answer_nothing();
}

}  // namespace dsec::e2b
