#include <array>
#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>

#include "api/body.h"
#include "api/guard.h"
#include "api/messages.h"
#include "codec/fields.h"
#include "reward/verify.h"

namespace dsec::api {
namespace {

using async::Task;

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
  spec.is_by_worker = context.caller.confinement().has_value();
  if (tests) spec.tests = co_await context.images.find_one(*tests);
  async::CollectedOutput output;
  async::CollectedOutput error_output;
  const reward::Verdict verdict = co_await reward::verify(
      context.node, context.services, context.subject, spec, output, error_output, context.exchange.hangup());
  const boost::json::object object = object_of_verdict(verdict);
  co_await context.reply.collected(object, output.bytes, error_output.bytes);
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
