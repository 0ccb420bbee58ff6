#include <cmath>

#include "base/clock.h"
#include "base/units.h"
#include "codec/json.h"
#include "e2b/routes.h"

namespace dsec::e2b {
namespace {

// A fork has neither its source's notes nor its deadline.
Task<json::object> settle_fork(Visit& visit, const Sandbox& source, json::object info, int64_t timeout) {
  Sandbox fork(std::move(info));
  fork.terms = source.terms;
  fork.terms.timeout = timeout;
  Visit own{visit.exchange, visit.api, visit.settings, visit.token, fork.id()};
  co_await set_timeout(own, fork, timeout);
  co_await keep_note(own, Terms::kNote, fork.terms.encode());
  json::object result;
  result["sandbox"] = fork.as_connection(visit.token);
  co_return result;
}

Task<> stop_forks(foreign::Api& api, const json::array& forks) {
  for (const json::value& fork : forks) {
    const Ask ask = foreign::ask_sandbox("DELETE", text_at(fork, "id"));
    try {
      co_await api.call(ask);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the first failure is the one to tell.
    }
  }
}

json::object sample_of(const Sandbox& sandbox, double now) {
  const json::object& usage = sandbox.info.at("usage").as_object();
  const double cores = std::max<double>(static_cast<double>(sandbox.cores()), 1);
  const double age = std::max(now - sandbox.created_at(), 0.001);
  return {{"timestamp", foreign::as_rfc_3339(now)},
          {"timestampUnix", static_cast<int64_t>(now)},
          {"cpuCount", sandbox.cores()},
          {"cpuUsedPct", 100 * codec::field_or(usage, "cpu_seconds", 0.0) / age / cores},
          {"memUsed", usage.at("memory_bytes")},
          {"memTotal", codec::field_or<uint64_t>(sandbox.info, "memory_limit_mb", 0) * kMiB},
          {"memCache", 0},
          {"diskUsed", codec::field_or<uint64_t>(usage, "disk_bytes", 0)},
          {"diskTotal", codec::field_or<uint64_t>(sandbox.info, "disk_limit_mb", 0) * kMiB}};
}

}  // namespace

Task<> inspect_sandbox(Visit& visit) {
  const Sandbox sandbox = co_await find_sandbox(visit);
  const json::value detail = sandbox.as_detail();
  co_await visit.answer(200, detail);
}

Task<> connect_to_sandbox(Visit& visit) {
  Fields fields = co_await visit.read_fields();
  const int64_t timeout = take_timeout(fields);
  refuse_false(fields, "memory", "a paused sandbox goes on where it was");
  for (const char* const name : {"memoryMB", "cpuCount"}) refuse_field(fields, name, "a size stays as it is");
  fields.require_no_others();
  const Sandbox sandbox = co_await find_sandbox(visit);
  const bool is_longer = unix_now() + static_cast<double>(timeout) > sandbox.deadline().value_or(INFINITY);
  if (sandbox.is_paused()) {
    co_await resume(visit, sandbox, timeout);
  } else if (is_longer || (sandbox.is_e2bs() && !sandbox.deadline())) {
    co_await set_timeout(visit, sandbox, timeout);
  }
  const json::value connection = sandbox.as_connection(visit.token);
  const int status = sandbox.is_paused() ? 201 : 200;
  co_await visit.answer(status, connection);
}

Task<> change_timeout(Visit& visit) {
  Fields fields = co_await visit.read_fields();
  const int64_t timeout = take_timeout(fields);
  fields.require_no_others();
  const Sandbox sandbox = co_await find_sandbox(visit);
  co_await set_timeout(visit, sandbox, timeout);
  co_await visit.no_content();
}

Task<> pause_sandbox(Visit& visit) {
  Fields fields = co_await visit.read_fields();
  refuse_false(fields, "memory", "a pause keeps the memory");
  fields.find("requireHealthyGuest");  // Any other pause is an error already.
  fields.require_no_others();
  const Sandbox sandbox = co_await find_sandbox(visit);
  if (sandbox.is_paused()) throw Error(Code::already_exists, "the sandbox is paused already");
  const Ask ask = visit.ask("POST", {"pause"});
  co_await visit.api.call(ask);
  co_await visit.no_content();
}

Task<> kill_sandbox(Visit& visit) {
  try {
    co_await find_sandbox(visit);
  } catch (const Error& error) {
    if (error.code() != Code::sandbox_lost) throw;
    throw Error(Code::sandbox_stopped, error.what());  // As its caller wants it.
  }
  const Ask ask = visit.ask("DELETE");
  co_await foreign::call_patiently(visit.api, ask);
  co_await visit.no_content();
}

Task<> fork_sandbox(Visit& visit) {
  Fields fields = co_await visit.read_fields();
  const int64_t timeout = take_timeout(fields);
  int64_t count = 1;
  fields.take("count", count);
  fields.require_no_others();
  const Sandbox source = co_await find_sandbox(visit);
  Ask ask = visit.ask("POST", {"fork"});
  ask.json.emplace()["count"] = count;
  const json::object made = co_await visit.api.call(ask);
  const json::array& forks = made.at("sandboxes").as_array();

  // None may be left without a deadline, even if the client goes now.
  foreign::Api lasting(visit.api, true);
  Visit rest{visit.exchange, lasting, visit.settings, visit.token};
  json::value results = json::array();
  std::exception_ptr failure;
  try {
    for (const json::value& fork : forks) {
      json::object result = co_await settle_fork(rest, source, fork.as_object(), timeout);
      results.get_array().push_back(std::move(result));
    }
  } catch (const Error&) {
    failure = std::current_exception();
  }
  if (!failure) co_return co_await visit.answer(201, results);
  co_await stop_forks(lasting, forks);
  std::rethrow_exception(failure);
}

// dsec keeps no history, so there is one sample, of now.
Task<> tell_metrics(Visit& visit) {
  visit.allow_queries({"start", "end"});
  co_await find_sandbox(visit);
  const double now = unix_now();
  const auto second = static_cast<int64_t>(now);
  const Ask ask = visit.ask("GET");
  json::object info = co_await foreign::call_patiently(visit.api, ask);
  json::value samples = json::array();
  if (info.at("usage").is_object() && second >= visit.number("start").value_or(0) &&
      second - 1 <= visit.number("end").value_or(second))
    samples.get_array().push_back(sample_of(Sandbox(std::move(info)), now));
  co_await visit.answer(200, samples);
}

}  // namespace dsec::e2b
