#include "api/api.h"

#include <fmt/ranges.h>
#include <spdlog/spdlog.h>

#include "api/authentication.h"
#include "api/guard.h"
#include "api/run_id.h"
#include "base/text.h"

namespace dsec::api {
namespace {

using async::Task;

bool path_matches(const Route& route, const std::vector<std::string>& path, Context& context) {
  size_t stars = 0;
  const bool matches = std::ranges::equal(split(route.path, '/'), path,
                                          [&](std::string_view wanted, const std::string& given) {
                                            if (wanted == "*")
                                              (stars++ == 0 ? context.subject : context.part) = given;
                                            return wanted == "*" || wanted == given;
                                          });
  if (stars == 0) context.subject.clear();
  return matches;
}

Error no_route(const http::Request& request, const std::vector<std::string_view>& methods) {
  const std::string what =
      "no route for " + quote(fmt::format("{} /{}", request.method, fmt::join(request.path, "/")));
  if (methods.empty()) return {Code::route_not_found, what};
  return {Code::method_not_allowed, fmt::format("{}; that path takes {}", what, fmt::join(methods, ", "))};
}

void require_known_query(const http::Request& request, std::string_view known) {
  for (const auto& [name, value] : request.query) {
    if (std::ranges::count(split(known, ' '), name) > 0) continue;
    throw Error(Code::invalid_argument, "unknown query parameter " + quote(name));
  }
}

const Route& find_route(const http::Request& request, Context& context) {
  if (request.is_http_1_0) throw Error(Code::unsupported, "the node speaks HTTP/1.0 only for /healthz");
  std::vector<std::string_view> methods;
  for (const Route& route : all_routes()) {
    if (!path_matches(route, request.path, context)) continue;
    if (route.method == request.method) return route;
    methods.push_back(route.method);
  }
  throw no_route(request, methods);
}

// Load balancers ask for this without a token, and some in HTTP/1.0. So it is no Route, each of which has a
// caller.
bool asks_for_health(const http::Request& request) {
  return request.path.size() == 1 && request.path[0] == "healthz";
}

Task<> tell_health(const http::Request& request, Reply& reply) {
  if (request.method != "GET" && request.method != "HEAD") throw no_route(request, {"GET", "HEAD"});
  require_known_query(request, "");
  static const std::string text =
      R"({"status":"ok","version":")" DSEC_VERSION R"(","run":")" + run_id() + "\"}";
  return reply.json(200, text);
}

Task<> record(Context& context, const std::optional<Error>& failure) {
  try {
    co_await context.services.iam.record(context.caller, failure);
  } catch (const Error& error) {
    spdlog::warn("the history lacks a {} by {}: {}", context.caller.deed.action,
                 iam::actor_of(context.caller.chain().principals), error.what());
  }
}

Task<> serve(Parts parts, iam::Caller& caller, http::Exchange& exchange, Reply& reply) {
  node::ImageAccess images(parts.services, caller);
  Context context{parts, exchange, reply, caller, images};
  const Route& route = find_route(exchange.request(), context);
  caller.deed = {
      .project = caller.project(), .action = std::string(route.action), .subject = context.subject};
  Guard guard(context);
  std::optional<Error> failure;
  try {
    require_known_query(exchange.request(), route.query);
    co_await guard.admit(route.need);
    co_await route.handle(context);
  } catch (const std::exception&) {
    failure = guard.lapse().value_or(current_error());
  }
  if (!caller.deed.action.empty()) co_await record(context, failure);
  if (!failure) co_return;
  if (failure->fault() == Fault::platform && failure->code() != Code::unavailable)
    spdlog::warn("{}: {}", name_of(failure->code()), failure->what());
  co_await reply.fail(*failure);
}

}  // namespace

std::span<const Route> all_routes() {
  static const std::vector<Route> all = [] {
    std::vector<Route> routes;
    for (const auto some :
         {command_routes(), process_routes(), file_routes(), port_routes(), sandbox_routes(), screen_routes(),
          image_routes(), build_routes(), cache_routes(), pull_routes(), reward_routes(), fncall_routes(),
          sandbox_fusion_routes(), project_routes(), policy_routes(), token_routes()})
      routes.insert(routes.end(), some.begin(), some.end());
    return routes;
  }();
  return all;
}

Task<> handle(Parts parts, std::string_view admin_token, http::Exchange& exchange) {
  Reply reply(exchange);
  std::optional<iam::Caller> caller;
  std::optional<Error> failure;  // These are not logged, or strangers could fill the log.
  try {
    const http::Request& request = exchange.request();
    const iam::Directory& directory = parts.services.iam.directory();
    std::string token;
    try {
      token = authenticate(request, admin_token, directory);
      caller.emplace(directory, token);
      exchange.vouch_for_client();
    } catch (const Error& error) {
      // Some clients, such as verl, score a refusal and say nothing.
      if (!token.empty() && parts.services.iam.is_first_late_call(token))
        spdlog::warn("refusing calls with {}: {}", token, error.what());
      if (!asks_for_health(request)) throw;
    }
    Task<> answering = asks_for_health(request) ? tell_health(request, reply)
                                                : serve(parts, caller.value(), exchange, reply);
    co_return co_await std::move(answering);
  } catch (const std::exception&) {
    failure = current_error();
  }
  co_await reply.fail(*failure);
}

}  // namespace dsec::api
