#include <array>
#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>

#include "api/base64.h"
#include "api/body.h"
#include "api/fields.h"
#include "api/guard.h"
#include "api/messages.h"
#include "reward/verify.h"

namespace dsec::api {
namespace {

using async::Task;

reward::VerifySpec parse_verification(std::string_view text, std::optional<std::string>& tests) {
  Fields fields(text);
  reward::VerifySpec spec;
  node::CommandSpec& command = spec.command;
  fields.take("command", command.command);
  fields.take("argv", command.argv);
  fields.take("timeout", command.timeout);
  fields.take("env", command.env);
  fields.take("cwd", command.cwd);
  fields.take("user", command.user);
  fields.take("max_output", command.max_output);
  fields.take("tests", tests);
  fields.take("keep", spec.keep);
  fields.take("network_rules", spec.network_rules);
  fields.take("steering", spec.steering);
  fields.take("drop_steering", spec.drop_steering);
  fields.take("fetch", spec.fetch);
  fields.take("max_files", spec.max_files);
  fields.take("max_size", spec.max_size);
  fields.require_no_others();
  command.max_output = command.max_output.value_or(kMaxCollectedBytes);
  if (command.max_output <= kMaxCollectedBytes) return spec;
  throw Error(Code::invalid_argument, "max_output is at most 16777216 here");
}

boost::json::object object_of_verdict(const reward::Verdict& verdict) {
  const reward::Review& review = verdict.review;
  boost::json::object object = api::object_of(verdict.exit);
  object["kept_files"] = review.files;
  boost::json::array& steering = object["steering"].emplace_array();
  for (const auto& [path, change, reason, is_dropped] : review.steering)
    steering.push_back(
        {{"path", as_text(path)}, {"change", change}, {"reason", reason}, {"dropped", is_dropped}});
  object["unlisted_steering"] = review.unlisted;
  object["missing"] = boost::json::array(review.missing.begin(), review.missing.end());
  object["files"] = object_of_files(verdict.files);
  boost::json::object& unfetched = object["unfetched"].emplace_object();
  for (const auto& [path, reason] : verdict.unfetched) unfetched[path] = as_text(reason);
  return object;
}

Task<> verify_sandbox(Context& context) {
  const std::string text = co_await read_json(context.exchange);
  std::optional<std::string> tests;
  reward::VerifySpec spec = parse_verification(text, tests);
  require_right_to(spec.network_rules, context.caller, context.place);
  if (tests) spec.tests = co_await context.images.find_one(*tests);
  async::CollectedOutput output;
  async::CollectedOutput error_output;
  const reward::Verdict verdict = co_await reward::verify(
      context.node, context.services, context.subject, spec, output, error_output, context.exchange.hangup());
  boost::json::object object = object_of_verdict(verdict);
  object["stdout"] = to_base64(output.bytes);
  object["stderr"] = to_base64(error_output.bytes);
  const std::string reply = boost::json::serialize(object);
  co_await context.reply.json(200, reply);
}

Task<> audit_sandbox(Context& context) {
  const auto findings = co_await context.node.audit(context.subject);
  const std::string text = R"({"events":)" + node::findings_to_json(findings) + "}";
  co_await context.reply.json(200, text);
}

constexpr std::array kRewardRoutes{
    Route{"POST", "v1/sandboxes/*/verify", "", verify_sandbox, on_sandbox(Right::sandbox_verify)},
    Route{"GET", "v1/sandboxes/*/audit", "", audit_sandbox, on_sandbox(Right::log_read)},
};

}  // namespace

std::span<const Route> reward_routes() { return kRewardRoutes; }

}  // namespace dsec::api
