#include "api/guard.h"

#include "api/cluster.h"
#include "rollout/service.h"

namespace dsec::api {

Guard::Guard(Context& context) : context_(context) {
  if (context.caller.is_administrator()) return;
  entry_.emplace(context.services.iam.open_calls(), context.caller,
                 [this](const Error& why) { end_call(why); });
}

async::Task<> Guard::admit(const Route& route) {
  const Need need = route.need;
  iam::Caller& caller = context_.caller;
  if (const std::string& project = context_.exchange.request().project; !project.empty())
    caller.work_in(iam::parse_path(project));
  caller.deed.project = caller.project();
  // Those that go by their subject would take a worker for the token that submitted it.
  if (caller.confinement() && (need.on == Need::On::subject || route.path.starts_with("v1/jobs")))
    throw Error(Code::permission_denied, "a worker may use only its own sandboxes");
  if (!caller.confinement() && need.on == Need::On::worker)
    throw Error(Code::permission_denied, "only a rollout's worker makes this call, from inside");
  if (need.on == Need::On::node) caller.require(need.right, {});
  if (need.on == Need::On::project) caller.require(need.right, iam::Place::anywhere_in(caller.project()));
  const bool has_leases = !context_.exchange.request().leases.empty();
  if (need.on != Need::On::sandbox || (caller.is_administrator() && !has_leases)) co_return;
  context_.place = co_await find_visible_sandbox(context_, context_.subject);
  caller.require(need.right, context_.place);
  if (route.method != "GET") require_lease(context_, context_.place);
}

// As if its client had left, so that the handler can still tell why. One that is stuck in a write is cut off.
void Guard::end_call(const Error& why) {
  lapse_ = why;
  http::Exchange& exchange = context_.exchange;
  exchange.abandon();
  exchange.hangup().request();
  last_moment_.emplace(context_.services.loop, async::Clock::now() + std::chrono::seconds(1),
                       [&exchange] { exchange.cut(); });
}

void require_lease(const Context& context, const iam::Place& place) {
  const std::string& leases = context.exchange.request().leases;
  if (leases.empty() || !place.job) return;
  if (context.cluster != nullptr) context.cluster->require_lease({place.project, *place.job}, leases);
  if (const auto job = context.rollouts.find({place.project, *place.job})) job->require_lease(leases);
}

void require_right_to(const net::Rules& rules, iam::Caller& caller, const iam::Place& place) {
  if (std::ranges::any_of(rules, [](const auto& rule) { return rule.second; }))
    caller.require(iam::Right::sandbox_network, place);
}

async::Task<iam::Place> find_visible_sandbox(const Context& context, const std::string& id) {
  std::optional<iam::Place> place = co_await context.node.place_of(id);
  if (!place && context.cluster != nullptr) place = co_await context.cluster->place_elsewhere(id);
  if (const std::optional<Error> lapse = context.caller.find_lapse()) throw Error(*lapse);
  if (!place || (context.caller.rights_at(*place) & iam::kRightsOnWork).empty())
    throw context.node.unknown(id);
  co_return std::move(*place);
}

}  // namespace dsec::api
