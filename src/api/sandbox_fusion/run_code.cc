// SandboxFusion's POST /run_code, as its sandbox/server/sandbox_api.py has it.

#include <spdlog/spdlog.h>

#include <array>
#include <boost/json/serialize.hpp>

#include "api/messages.h"
#include "api/route.h"
#include "base/text.h"
#include "codec/base64.h"
#include "codec/fields.h"
#include "fncall/service.h"

namespace dsec::api {
namespace {

// verl hangs up 10 s after a call's two timeouts, by a clock that starts before ours.
constexpr double kClientsSlack = 10;
constexpr double kAnswersHeadStart = 2;
constexpr int64_t kLeastMemoryMb = 16;

// Pydantic takes a number in quotes too.
template <typename Number>
void take_number(Fields& fields, std::string_view name, Number& value) {
  const boost::json::value* const given = fields.find(name);
  const auto quoted =
      given != nullptr && given->is_string() ? parse_number<Number>(given->get_string()) : std::nullopt;
  if (quoted) value = *quoted;
  if (!quoted) fields.take(name, value);
}

void take_fusion_files(Fields& fields, std::map<std::string, std::string>& files) {
  const boost::json::value* const given = fields.find("files");
  if (given == nullptr) return;
  if (!given->is_object()) throw Error(Code::invalid_argument, "files must be an object");
  for (const auto& [path, content] : given->get_object()) {
    if (content.is_null() || path.find("IGNORE_THIS_FILE") != std::string_view::npos) continue;
    const std::string name = "files[" + quote(path) + "]";
    if (!content.is_string()) throw Error(Code::invalid_argument, name + " must be a string");
    files[path] = codec::decode_base64(name, content.get_string());
  }
}

// Like SandboxFusion, it passes over fields that it doesn't know.
fncall::CallSpec parse_run_code(std::string_view text, async::Clock::time_point arrival) {
  Fields fields(text);
  fncall::CallSpec spec{.may_fetch_absolute = true, .compile_timeout = 10};
  fncall::Case& run = spec.cases.emplace_back();
  fields.require("code", spec.code);
  fields.require("language", spec.language);
  fields.take("stdin", run.input);
  take_number(fields, "compile_timeout", spec.compile_timeout);
  take_number(fields, "run_timeout", run.timeout);
  int64_t memory_mb = -1;
  take_number(fields, "memory_limit_MB", memory_mb);
  if (memory_mb > 0) run.memory_limit_mb = std::max(memory_mb, kLeastMemoryMb);
  take_fusion_files(fields, spec.files);
  fields.take("fetch_files", spec.fetch_files);
  node::validate_seconds("run_timeout", run.timeout);
  node::validate_seconds("compile_timeout", spec.compile_timeout);
  spec.deadline =
      arrival + async::from_seconds(spec.compile_timeout + run.timeout + kClientsSlack - kAnswersHeadStart);
  return spec;
}

boost::json::value command_result(const std::optional<fncall::Result>& result) {
  if (!result) return nullptr;
  const wire::Exit& exit = result->ran.exit;
  const bool has_timed_out = exit.outcome == wire::Outcome::timed_out;
  // As Python's subprocess gives a signal.
  const int code = exit.outcome == wire::Outcome::exited ? exit.exit_code : 128 - exit.exit_code;
  return {{"status", has_timed_out ? "TimeLimitExceeded" : "Finished"},
          {"execution_time", static_cast<double>(exit.duration_us) / 1e6},
          {"return_code", has_timed_out ? nullptr : boost::json::value(code)},
          {"stdout", as_text(result->ran.output)},
          {"stderr", as_text(result->ran.error_output)}};
}

std::string fusion_response(const char* status, std::string_view message, const fncall::Results& results) {
  const auto& last = results.run ? results.run : results.compile;
  boost::json::object files = last ? object_of_files(last->ran.files) : boost::json::object();
  return boost::json::serialize(boost::json::object{{"status", status},
                                                    {"message", as_text(message)},
                                                    {"compile_result", command_result(results.compile)},
                                                    {"run_result", command_result(results.run)},
                                                    {"executor_pod_name", nullptr},
                                                    {"files", std::move(files)}});
}

// verl tries again only after a 504, and scores anything else as a wrong answer.
async::Task<> refuse_run_code(Context& context, const Error& error) {
  const bool is_busy = error.code() == Code::deadline_exceeded || error.code() == Code::overloaded;
  if (error.fault() == Fault::platform && error.code() != Code::unavailable && !is_busy)
    spdlog::warn("{}: {}", name_of(error.code()), error.what());
  const bool is_invalid = error.code() == Code::invalid_argument || error.code() == Code::limit_exceeded ||
                          error.code() == Code::quota_exceeded;
  if (!error.retryable() && !is_invalid)
    return context.reply.json(200, fusion_response("SandboxError", error.what(), {}));
  return context.reply.json(is_invalid ? 422 : 504,
                            boost::json::serialize(boost::json::object{{"detail", as_text(error.what())}}));
}

async::Task<> run_code(Context& context) {
  const auto arrival = async::Clock::now();
  const std::optional<std::string> job = context.caller.job_for({});
  context.caller.require(Right::fncall_run, {context.caller.project(), job});
  fncall::Results results;
  std::optional<Error> failure;
  try {
    std::string text = co_await context.exchange.read_json(nullptr, fncall::kMostRequestBytes);
    fncall::CallSpec spec = parse_run_code(std::exchange(text, {}), arrival);
    spec.job = job;
    spec.owner = context.caller.as_owner();
    co_await context.fncall.call(std::move(spec), results, context.exchange.hangup());
  } catch (const std::exception&) {
    failure = current_error();
  }
  if (const std::optional<Error> lapse = failure ? context.caller.find_lapse() : std::nullopt)
    throw Error(*lapse);
  if (failure) co_return co_await refuse_run_code(context, *failure);
  const bool is_success = results.run && results.run->ran.exit.exit_code == 0;
  co_await context.reply.json(200, fusion_response(is_success ? "Success" : "Failed", "", results));
}

async::Task<> ping(Context& context) { return context.reply.json(200, R"("pong")"); }

constexpr std::array kSandboxFusionRoutes{
    Route{"POST", "run_code", "", run_code, in_project(Right::fncall_run)},
    Route{"GET", "v1/ping", "", ping, in_project(Right::fncall_run)},
};

}  // namespace

std::span<const Route> sandbox_fusion_routes() { return kSandboxFusionRoutes; }

}  // namespace dsec::api
