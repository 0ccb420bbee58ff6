#include "e2b/service.h"

#include <fmt/ranges.h>

#include <boost/algorithm/string/predicate.hpp>

#include "base/text.h"
#include "e2b/errors.h"
#include "e2b/routes.h"
#include "e2b/rpc.h"

namespace dsec::e2b {
namespace {

struct ApiRoute {
  std::string_view method;
  std::string_view path;  // A `*` is the subject.
  Task<> (*handle)(Visit&);
};

constexpr std::array kApiRoutes{
    ApiRoute{"POST", "sandboxes", create_sandbox},
    ApiRoute{"POST", "v2/sandboxes", create_sandbox},
    ApiRoute{"GET", "v2/sandboxes", list_sandboxes},
    ApiRoute{"GET", "sandboxes/*", inspect_sandbox},
    ApiRoute{"DELETE", "sandboxes/*", kill_sandbox},
    ApiRoute{"POST", "sandboxes/*/connect", connect_to_sandbox},
    ApiRoute{"POST", "v2/sandboxes/*/connect", connect_to_sandbox},
    ApiRoute{"POST", "sandboxes/*/timeout", change_timeout},
    ApiRoute{"POST", "sandboxes/*/pause", pause_sandbox},
    ApiRoute{"POST", "sandboxes/*/fork", fork_sandbox},
    ApiRoute{"PUT", "sandboxes/*/network", update_network},
    ApiRoute{"GET", "sandboxes/*/metrics", tell_metrics},
    ApiRoute{"POST", "sandboxes/*/snapshots", create_snapshot},
    ApiRoute{"GET", "snapshots", list_snapshots},
    ApiRoute{"DELETE", "templates/*", remove_snapshot},
};

struct EnvdRoute {
  std::string_view method;
  std::string_view path;
  Task<> (*handle)(Visit&, const Sandbox&);
};

Task<> tell_health(Visit& visit, const Sandbox& /*sandbox*/) { return visit.no_content(); }

constexpr std::array kEnvdRoutes{
    EnvdRoute{"GET", "health", tell_health},
    EnvdRoute{"GET", "files", read_file},
    EnvdRoute{"POST", "files", write_files},
    EnvdRoute{"POST", "process.Process/Start", start_command},
    EnvdRoute{"POST", "process.Process/Connect", connect_to_command},
    EnvdRoute{"POST", "process.Process/List", list_commands},
    EnvdRoute{"POST", "process.Process/SendSignal", signal_command},
    EnvdRoute{"POST", "process.Process/Update", resize_terminal},
    EnvdRoute{"POST", "process.Process/SendInput", send_input},
    EnvdRoute{"POST", "process.Process/StreamInput", stream_input},
    EnvdRoute{"POST", "process.Process/CloseStdin", close_input},
    EnvdRoute{"POST", "filesystem.Filesystem/Stat", stat_path},
    EnvdRoute{"POST", "filesystem.Filesystem/ListDir", list_directory},
    EnvdRoute{"POST", "filesystem.Filesystem/MakeDir", make_directory},
    EnvdRoute{"POST", "filesystem.Filesystem/Move", move_path},
    EnvdRoute{"POST", "filesystem.Filesystem/Remove", remove_path},
    EnvdRoute{"POST", "filesystem.Filesystem/WatchDir", stream_events},
    EnvdRoute{"POST", "filesystem.Filesystem/CreateWatcher", create_watcher},
    EnvdRoute{"POST", "filesystem.Filesystem/GetWatcherEvents", poll_watcher},
    EnvdRoute{"POST", "filesystem.Filesystem/RemoveWatcher", remove_watcher},
};

std::optional<Speaker> speaker_of(const http::Request& request) {
  constexpr auto kApiGroups = std::to_array<std::string_view>(
      {"sandboxes", "snapshots", "templates", "volumes", "secrets", "v2", "v3"});
  if (request.path.empty()) return std::nullopt;
  const std::string& group = request.path[0];
  if (group == "process.Process" || group == "filesystem.Filesystem") return Speaker::envds_rpc;
  if (group == "files" || group == "health") return Speaker::envd;
  return std::ranges::count(kApiGroups, group) > 0 ? std::optional(Speaker::api) : std::nullopt;
}

template <typename Route, size_t kCount>
const Route* find_route(const std::array<Route, kCount>& routes, Visit& visit) {
  const http::Request& request = visit.exchange.request();
  const auto found = std::ranges::find_if(routes, [&](const Route& route) {
    return route.method == request.method && request.has_path(route.path);
  });
  if (found == routes.end() || request.is_http_1_0) return nullptr;
  const std::string* const subject = request.segment_at_star(found->path);
  if (subject != nullptr) visit.subject = *subject;
  return subject != nullptr && subject->empty() ? nullptr : &*found;
}

Error no_route(const http::Request& request) {
  const std::string what = fmt::format("{} /{}", request.method, fmt::join(request.path, "/"));
  return {Code::route_not_found, unsupported(request.is_http_1_0 ? "HTTP/1.0" : quote(what)).what()};
}

// "Authorization: Basic" names a user of the sandbox here, and is no credential.
std::string token_in(const http::Exchange& exchange) {
  constexpr std::string_view kScheme = "Bearer ";
  const std::string& authorization = exchange.request().authorization;
  if (boost::istarts_with(authorization, kScheme))
    return std::string(trim(std::string_view(authorization).substr(kScheme.size())));
  const std::string key = exchange.header("X-API-Key");
  return key.empty() ? exchange.header("X-Access-Token") : key;
}

Task<> authenticate(Visit& visit) {
  const Ask who{.method = "GET", .path = {"whoami"}};
  co_await visit.api.call(who);
}

Task<> serve_api(Visit& visit) {
  co_await authenticate(visit);
  const ApiRoute* const route = find_route(kApiRoutes, visit);
  if (route == nullptr) throw no_route(visit.exchange.request());
  co_await route->handle(visit);
}

// To find the sandbox is to authenticate, and comes before any body is read.
Task<> serve_envd(Visit& visit, Speaker speaker) {
  if (!visit.query("signature").empty()) throw unsupported("signed URLs", "they name no sandbox");
  const EnvdRoute* const route = find_route(kEnvdRoutes, visit);
  visit.subject = visit.header("E2b-Sandbox-Id");
  if (route == nullptr || visit.subject.empty()) co_await authenticate(visit);
  if (route == nullptr) throw no_route(visit.exchange.request());
  if (visit.subject.empty()) throw Error(Code::invalid_argument, "the header E2b-Sandbox-Id is missing");
  const Sandbox sandbox = co_await find_running(visit);
  if (const std::string port = visit.header("E2b-Sandbox-Port"); !port.empty() && port != "49983")
    throw unsupported("E2b-Sandbox-Port " + quote(port), "use `dsec forward`");
  if (speaker == Speaker::envds_rpc) require_json(visit);
  co_await route->handle(visit, sandbox);
}

class Service : public foreign::Protocol {
 public:
  Service(const foreign::Native& native, const Settings& settings) : native_(native), settings_(settings) {}

  bool claims(const http::Request& request) const override { return speaker_of(request).has_value(); }

  Task<> serve(http::Exchange& exchange) override {
    const Speaker speaker = speaker_of(exchange.request()).value();
    const std::string token = token_in(exchange);
    foreign::Api api(native_, exchange, token.empty() ? "" : "Bearer " + token);
    Visit visit{exchange, api, settings_, token};
    Refusal refusal{};
    try {
      if (speaker == Speaker::api) co_return co_await serve_api(visit);
      co_return co_await serve_envd(visit, speaker);
    } catch (const std::exception&) {
      refusal = refusal_for(current_error(), speaker);
    }
    if (speaker == Speaker::envds_rpc && is_stream(visit))
      co_return co_await fail_stream(visit, refusal.body);
    if (exchange.has_begun_response()) co_return exchange.cut();
    const json::value body(std::move(refusal.body));
    co_await visit.answer(refusal.status, body);
  }

 private:
  const foreign::Native& native_;
  const Settings& settings_;
};

}  // namespace

std::unique_ptr<foreign::Protocol> make_service(const foreign::Native& native, const Settings& settings) {
  return std::make_unique<Service>(native, settings);
}

}  // namespace dsec::e2b
