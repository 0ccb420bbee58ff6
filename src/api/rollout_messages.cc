#include "api/rollout_messages.h"

#include <boost/json/serialize.hpp>
#include <boost/json/value_from.hpp>
#include <cmath>

#include "api/creations.h"
#include "api/guard.h"
#include "api/messages.h"
#include "base/text.h"
#include "codec/base64.h"
#include "codec/fields.h"
#include "codec/json.h"

namespace dsec::api {
namespace {

using async::Task;

constexpr int64_t kMostRestarts = 16;
constexpr size_t kMostInfoBytes = kMiB;

std::optional<boost::json::object> take_object(Fields& fields, std::string_view name) {
  const boost::json::value* const given = fields.find(name);
  if (given == nullptr) return std::nullopt;
  if (!given->is_object()) throw Error(Code::invalid_argument, std::string(name) + " must be a JSON object");
  return given->get_object();
}

boost::json::object require_object(Fields& fields, std::string_view name) {
  if (auto object = take_object(fields, name)) return std::move(*object);
  throw Error(Code::invalid_argument, "it lacks " + std::string(name));
}

Task<node::SandboxSpec> check_sandbox(Context& context, const rollout::JobName& job,
                                      boost::json::object& arguments) {
  if (!arguments["job"].is_null() && arguments["job"] != boost::json::string(job.job))
    throw Error(Code::invalid_argument, "a rollout's sandboxes are in the job that it is submitted to");
  for (const char* const name : {"key", "timeout"}) {
    if (!arguments[name].is_null())
      throw Error(Code::invalid_argument, "a rollout's sandboxes take no key and no timeout");
    arguments.erase(name);
  }
  arguments["job"] = job.job;
  const std::string text = boost::json::serialize(arguments);
  node::Creation creation = co_await plan_creation(context.caller, context.images, text);
  net::compile(creation.spec.network_rules, context.services.network,
               [](const std::string& name) { return name; });
  co_return std::move(creation.spec);
}

void check_run(rollout::Spec& spec) {
  Fields fields(spec.run, "run");
  node::CommandSpec command;
  take_command_fields(fields, command);
  fields.take("stdin", spec.input);
  fields.require_no_others();
  spec.input = codec::decode_base64("stdin", spec.input);
  spec.run.erase("stdin");
  node::validate(command);
  if (command.max_output)
    node::require_range<int64_t>("max_output", *command.max_output, 0, kMaxCollectedBytes);
}

Task<> check_verify(Context& context, const iam::Place& place, const rollout::Spec& spec) {
  if (spec.worker) throw Error(Code::invalid_argument, "a worker of your own calls verify itself");
  context.caller.require(Right::sandbox_verify, place);
  std::optional<std::string> tests;
  reward::VerifySpec verification = parse_verification(boost::json::serialize(*spec.verify), tests);
  if (spec.reward_file) verification.fetch.push_back(*spec.reward_file);
  reward::validate(verification);
  require_right_to(verification.network_rules, context.caller, place);
  if (tests) co_await context.images.find_one(*tests);
}

}  // namespace

Task<rollout::Spec> take_rollout(Context& context, const rollout::JobName& job, boost::json::value given) {
  Fields fields(std::move(given), "each of rollouts");
  rollout::Spec spec;
  fields.require("name", spec.name);
  node::validate_key(spec.name, "a rollout's name");
  try {
    node::Strings labels;
    spec.sandbox = require_object(fields, "sandbox");
    spec.run = require_object(fields, "run");
    spec.worker = take_object(fields, "worker");
    spec.verify = take_object(fields, "verify");
    fields.take("reward_file", spec.reward_file);
    fields.take("labels", labels);
    fields.take("restarts", spec.restarts);
    fields.take("live_streams", spec.live_streams);
    fields.require_no_others();
    node::validate(node::SandboxSpec{.container_image = "any", .labels = labels});
    spec.labels = boost::json::value_from(labels).as_object();
    node::require_range<int64_t>("restarts", spec.restarts, 0, kMostRestarts);
    if (spec.reward_file && !spec.verify) throw Error(Code::invalid_argument, "reward_file needs verify");
    check_run(spec);

    const iam::Place place{job.project, job.job};
    context.caller.require(Right::sandbox_exec, place);
    co_await check_sandbox(context, job, spec.sandbox);
    if (spec.worker) {
      const node::SandboxSpec worker = co_await check_sandbox(context, job, *spec.worker);
      if (worker.computer) throw Error(Code::unsupported, "a worker is a container or a microVM");
    }
    if (spec.verify) co_await check_verify(context, place, spec);
  } catch (const Error& error) {
    throw error.within("the rollout " + quote(spec.name));
  }
  co_return spec;
}

rollout::Ending parse_report(std::string_view text) {
  Fields fields(text);
  rollout::Ending report{"completed"};
  fields.take("reward", report.reward);
  const boost::json::value* const info = fields.find("info");
  const std::optional<boost::json::object> error = take_object(fields, "error");
  fields.require_no_others();
  if (!std::isfinite(report.reward.value_or(0))) throw Error(Code::invalid_argument, "reward must be finite");
  if (info != nullptr) {
    node::require_at_most("info", boost::json::serialize(*info).size(), kMostInfoBytes, "bytes");
    report.details["info"] = codec::without_infinities(*info);
  }
  if (!error) return report;
  Fields parts(*error, "error");
  std::string code;
  std::string message;
  std::string fault;
  parts.require("code", code);
  parts.require("message", message);
  parts.require("fault", fault);
  node::require_at_most("the error's message", message.size(), 64 * kKiB, "bytes");
  node::require_one_of("fault", fault, {"platform", "request", "sandbox"});
  report.error =
      Error(code_named(code).value_or(Code::worker_failed), message).blamed_on(*fault_named(fault));
  if (fault == "sandbox") {
    report.reward = report.reward.value_or(0);
  } else {
    report.status = "failed";
    report.reward.reset();
  }
  return report;
}

boost::json::object object_of(const rollout::JobInfo& info) {
  const rollout::JobRecord& record = info.record;
  const bool has_had_trainer = !record.lease.id.empty();
  return {{"name", record.name.job},
          {"project", iam::shown(record.name.project)},
          {"paused", record.is_paused()},
          {"has_trainer", info.has_trainer},
          {"policy_version", has_had_trainer ? boost::json::value(record.policy_version) : nullptr},
          {"queued", info.queued},
          {"running", info.running},
          {"results", info.results},
          {"model_calls", info.model_calls},
          {"abandoned_at", info.abandoned_at ? boost::json::value(*info.abandoned_at) : nullptr}};
}

std::string to_json(const std::vector<rollout::Status>& statuses) {
  boost::json::array list;
  for (const rollout::Status& each : statuses) {
    list.push_back({{"name", each.name},
                    {"state", each.state},
                    {"sandbox", each.sandbox ? boost::json::value(*each.sandbox) : nullptr},
                    {"worker", each.worker ? boost::json::value(*each.worker) : nullptr},
                    {"labels", each.labels}});
  }
  return boost::json::serialize(boost::json::object{{"rollouts", std::move(list)}});
}

}  // namespace dsec::api
