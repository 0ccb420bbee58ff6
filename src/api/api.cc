#include "api/api.h"

#include <fmt/ranges.h>
#include <spdlog/spdlog.h>

#include <array>

#include "api/authentication.h"
#include "api/route.h"
#include "api/run_id.h"
#include "base/text.h"

namespace dsec::api {
namespace {

using async::Task;

Task<> health(Context& context) {
  static const std::string text =
      R"({"status":"ok","version":")" DSEC_VERSION R"(","run":")" + run_id() + "\"}";
  return context.reply.json(200, text);
}

constexpr std::array kOwnRoutes{Route{"GET", "healthz", "", health}, Route{"HEAD", "healthz", "", health}};

bool path_matches(const Route& route, const std::vector<std::string>& path, Context& context) {
  size_t stars = 0;
  return std::ranges::equal(split(route.path, '/'), path,
                            [&](std::string_view wanted, const std::string& given) {
                              if (wanted == "*") (stars++ == 0 ? context.subject : context.part) = given;
                              return wanted == "*" || wanted == given;
                            });
}

std::string describe(const http::Request& request) {
  return quote(fmt::format("{} /{}", request.method, fmt::join(request.path, "/")));
}

const Route& find_route(const http::Request& request, Context& context) {
  std::vector<std::string_view> methods;
  for (const auto routes :
       {command_routes(), process_routes(), file_routes(), port_routes(), sandbox_routes(), screen_routes(),
        image_routes(), build_routes(), cache_routes(), pull_routes(), reward_routes(), fncall_routes(),
        sandbox_fusion_routes(), std::span<const Route>(kOwnRoutes)}) {
    for (const Route& route : routes) {
      if (!path_matches(route, request.path, context)) continue;
      if (route.method == request.method) return route;
      methods.push_back(route.method);
    }
  }
  if (methods.empty()) throw Error(Code::route_not_found, "no route for " + describe(request));
  throw Error(Code::method_not_allowed, fmt::format("no route for {}; that path takes {}", describe(request),
                                                    fmt::join(methods, ", ")));
}

const Route& admit(const http::Request& request, std::string_view admin_token, Context& context) {
  const std::optional<Error> refusal = authenticate(request, admin_token);
  if (!refusal) context.exchange.vouch_for_client();
  // Load balancers ask for that without a token, and some in HTTP/1.0.
  if (request.path.size() != 1 || request.path[0] != "healthz") {
    if (refusal) throw Error(*refusal);
    if (request.is_http_1_0) throw Error(Code::unsupported, "the node speaks HTTP/1.0 only for /healthz");
  }
  const Route& route = find_route(request, context);
  for (const auto& [name, value] : request.query) {
    if (std::ranges::count(split(route.query, ' '), name) > 0) continue;
    throw Error(Code::invalid_argument, "unknown query parameter " + quote(name));
  }
  return route;
}

}  // namespace

std::optional<std::string> Context::query(std::string_view name) const {
  std::optional<std::string> found;
  for (const auto& [key, value] : exchange.request().query) {
    if (key != name) continue;
    if (found) throw Error(Code::invalid_argument, "the query gives " + quote(name) + " twice");
    found = value;
  }
  return found;
}

std::string Context::required_query(std::string_view name) const {
  auto value = query(name);
  if (!value) throw Error(Code::invalid_argument, "the query lacks " + quote(name));
  return std::move(*value);
}

bool Context::flag(std::string_view name, bool otherwise) const {
  const auto value = query(name);
  if (!value) return otherwise;
  if (value == "true" || value == "false") return value == "true";
  throw Error(Code::invalid_argument, fmt::format("{} must be true or false, not {}", name, quote(*value)));
}

std::optional<uint64_t> Context::bytes(std::string_view name) const {
  const auto value = query(name);
  if (!value) return std::nullopt;
  if (const auto number = parse_number<uint64_t>(*value)) return number;
  throw Error(Code::invalid_argument,
              fmt::format("{} must be a number of bytes, not {}", name, quote(*value)));
}

Task<> handle(Parts parts, std::string_view admin_token, http::Exchange& exchange) {
  Reply reply(exchange);
  Context context{parts, exchange, reply};
  std::optional<Error> failure;
  const Route* route = nullptr;  // What fails before that is not logged, or strangers could fill the log.
  try {
    route = &admit(exchange.request(), admin_token, context);
    co_await route->handle(context);
    co_return;
  } catch (const std::exception&) {
    failure = current_error();
  }
  if (route != nullptr && failure->fault() == Fault::platform && failure->code() != Code::unavailable) {
    spdlog::warn("{}: {}", name_of(failure->code()), failure->what());
  }
  co_await reply.fail(*failure);
}

}  // namespace dsec::api
