#include "api/api.h"

#include <spdlog/spdlog.h>

#include "api/authentication.h"
#include "api/guard.h"
#include "api/health.h"
#include "api/mismatch.h"
#include "api/recorder.h"
#include "cluster/errand.h"

namespace dsec::api {
namespace {

using async::Task;

const Route& find_route(const http::Request& request, Context& context) {
  if (request.is_http_1_0) throw Error(Code::unsupported, "the node speaks HTTP/1.0 only for /healthz");
  const Route* const route = route_for(request);
  if (route == nullptr) {
    std::vector<std::string_view> methods;
    for (const Route& other : all_routes()) {
      if (request.has_path(other.path)) methods.push_back(other.method);
    }
    throw no_route(request, methods);
  }
  if (const std::string* const subject = request.segment_at_star(route->path)) context.subject = *subject;
  if (const std::string* const part = request.segment_at_star(route->path, 1)) context.part = *part;
  return *route;
}

Task<> record(Context& context, const std::optional<Error>& failure) {
  try {
    co_await context.services.iam.record(context.caller, failure);
  } catch (const Error& error) {
    spdlog::warn("the history lacks a {} by {}: {}", context.caller.deed.action,
                 iam::actor_of(context.caller.chain().principals), error.what());
  }
}

// Errors before a caller is known are not logged, or strangers could fill the log.
Task<> answer(Parts parts, http::Exchange& exchange,
              const std::function<void(std::optional<iam::Caller>&)>& identify) {
  Reply reply(exchange);
  std::optional<iam::Caller> caller;
  std::optional<Error> failure;
  try {
    try {
      identify(caller);
    } catch (const Error&) {
      if (!asks_for_health(exchange.request())) throw;
    }
    if (asks_for_health(exchange.request())) co_return co_await tell_health(exchange.request(), reply);
    failure = co_await dispatch(parts, caller.value(), exchange, reply);
  } catch (const std::exception&) {
    failure = current_error();
  }
  if (!failure) co_return;
  // A worker that was paused in the middle of an upload repeats it after a cut, and not after an error.
  const bool has_stalled = failure->code() == Code::deadline_exceeded && exchange.has_unread_body();
  if (has_stalled && caller && caller->confinement()) co_return exchange.cut();
  co_await reply.fail(*failure);
}

}  // namespace

Task<std::optional<Error>> dispatch(Parts parts, iam::Caller& caller, http::Exchange& exchange,
                                    Reply& reply) {
  const async::Clock::time_point began = async::Clock::now();
  node::ImageAccess images(parts.services, caller);
  Context context{parts, exchange, reply, caller, images};
  const Route& route = find_route(exchange.request(), context);
  const Logged* const logged = find_logged(route);
  caller.deed = {
      .project = caller.project(), .action = std::string(route.action), .subject = context.subject};
  Guard guard(context);
  std::optional<Error> failure;
  try {
    const bool takes_key = logged != nullptr && logged->repeat != Logged::Repeat::takes_no_key;
    require_known_query(exchange.request(), route.query, takes_key);
    co_await guard.admit(route);
    Task<> handling = logged != nullptr ? run_logged(context, route, *logged) : route.handle(context);
    co_await std::move(handling);
  } catch (const std::exception&) {
    failure = guard.lapse().value_or(current_error());
  }
  if (!caller.deed.action.empty() && !parts.is_part_of_call()) co_await record(context, failure);
  parts.services.telemetry.note({exchange.request().id, route.method, route.path, context.subject,
                                 iam::actor_of(caller.chain().principals), began, failure});
  co_return failure;
}

bool Parts::is_part_of_call() const { return errand != nullptr && errand->is_part; }

std::span<const Route> all_routes() {
  static const std::vector<Route> all = [] {
    std::vector<Route> routes;
    for (const auto some :
         {command_routes(),        process_routes(), file_routes(),   port_routes(),   sandbox_routes(),
          course_routes(),         job_routes(),     log_routes(),    screen_routes(), image_routes(),
          build_routes(),          cache_routes(),   pull_routes(),   reward_routes(), fncall_routes(),
          sandbox_fusion_routes(), project_routes(), policy_routes(), token_routes(),  cluster_routes(),
          monitoring_routes(),     search_routes(),  fork_routes(),   export_routes()})
      routes.insert(routes.end(), some.begin(), some.end());
    return routes;
  }();
  return all;
}

const Route* route_for(const http::Request& request) {
  const auto found = std::ranges::find_if(all_routes(), [&](const Route& route) {
    return route.method == request.method && request.has_path(route.path);
  });
  return found == all_routes().end() ? nullptr : &*found;
}

Task<> handle(Parts parts, std::string_view admin_token, http::Exchange& exchange) {
  const std::function<void(std::optional<iam::Caller>&)> identify = [&](std::optional<iam::Caller>& caller) {
    const iam::Directory& directory = parts.services.iam.directory();
    const bool is_members_own = parts.errand != nullptr && exchange.request().authorization.empty();
    const std::string token = is_members_own ? "" : authenticate(exchange.request(), admin_token, directory);
    try {
      caller.emplace(directory, token);
    } catch (const Error& error) {
      parts.services.iam.late_calls().note(token, error);
      throw;
    }
    exchange.vouch_for_client();
  };
  co_await answer(parts, exchange, identify);
}

Task<> handle_worker(Parts parts, const std::string& token, const iam::Confinement& confinement,
                     http::Exchange& exchange) {
  const std::function<void(std::optional<iam::Caller>&)> identify = [&](std::optional<iam::Caller>& caller) {
    try {
      caller.emplace(parts.services.iam.directory(), token).confine_to(confinement);
    } catch (const Error& error) {
      throw error.within("the token that submitted the rollout");
    }
  };
  co_await answer(parts, exchange, identify);
}

}  // namespace dsec::api
