#include "api/guard.h"

namespace dsec::api {

Guard::Guard(Context& context) : context_(context) {
  if (context.caller.is_administrator()) return;
  entry_.emplace(context.services.iam.open_calls(), context.caller,
                 [this](const Error& why) { end_call(why); });
}

async::Task<> Guard::admit(Need need) {
  iam::Caller& caller = context_.caller;
  if (const std::string& project = context_.exchange.request().project; !project.empty())
    caller.work_in(iam::parse_path(project));
  caller.deed.project = caller.project();
  if (need.on == Need::On::node) caller.require(need.right, {});
  if (need.on == Need::On::project) caller.require(need.right, iam::Place::anywhere_in(caller.project()));
  if (need.on != Need::On::sandbox || caller.is_administrator()) co_return;
  context_.place = co_await find_visible_sandbox(context_, context_.subject);
  caller.require(need.right, context_.place);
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

void require_right_to(const net::Rules& rules, iam::Caller& caller, const iam::Place& place) {
  if (std::ranges::any_of(rules, [](const auto& rule) { return rule.second; }))
    caller.require(iam::Right::sandbox_network, place);
}

async::Task<iam::Place> find_visible_sandbox(const Context& context, const std::string& id) {
  std::optional<iam::Place> place = co_await context.node.place_of(id);
  if (const std::optional<Error> lapse = context.caller.find_lapse()) throw Error(*lapse);
  if (!place || (context.caller.rights_at(*place) & iam::kRightsOnWork).empty())
    throw context.node.unknown(id);
  co_return std::move(*place);
}

}  // namespace dsec::api
