#include "docker/engine.h"

#include <fmt/ranges.h>

#include "base/text.h"
#include "codec/json.h"
#include "docker/published_ports.h"
#include "docker/routes.h"
#include "docker/untold_failures.h"

namespace dsec::docker {
namespace {

// The subject lies between the group and the verb. An image's may have slashes.
struct Route {
  std::string_view method;
  std::string_view group;
  bool has_subject;
  std::string_view verb;
  Task<> (*handle)(Visit&);
};

constexpr std::array kRoutes{
    Route{"GET", "_ping", false, "", ping},
    Route{"HEAD", "_ping", false, "", ping},
    Route{"GET", "version", false, "", tell_version},
    Route{"GET", "info", false, "", tell_info},
    Route{"GET", "containers", false, "json", list_containers},
    Route{"POST", "containers", false, "create", create_container},
    Route{"GET", "containers", true, "json", inspect_container},
    Route{"POST", "containers", true, "start", start_container},
    Route{"POST", "containers", true, "stop", stop_container},
    Route{"POST", "containers", true, "restart", restart_container},
    Route{"POST", "containers", true, "kill", kill_container},
    Route{"POST", "containers", true, "wait", wait_for_container},
    Route{"POST", "containers", true, "pause", pause_container},
    Route{"POST", "containers", true, "unpause", unpause_container},
    Route{"DELETE", "containers", true, "", remove_container},
    Route{"POST", "containers", true, "attach", attach},
    Route{"GET", "containers", true, "logs", read_logs},
    Route{"POST", "containers", true, "resize", resize_container},
    Route{"POST", "containers", true, "exec", create_exec},
    Route{"HEAD", "containers", true, "archive", stat_archive},
    Route{"GET", "containers", true, "archive", read_archive},
    Route{"PUT", "containers", true, "archive", write_archive},
    Route{"POST", "exec", true, "start", start_exec},
    Route{"GET", "exec", true, "json", inspect_exec},
    Route{"POST", "exec", true, "resize", resize_exec},
    Route{"GET", "images", false, "json", list_images},
    Route{"POST", "images", false, "create", create_image},
    Route{"GET", "images", true, "json", inspect_image},
    Route{"GET", "images", true, "history", tell_history},
    Route{"POST", "images", true, "tag", tag_image},
    Route{"DELETE", "images", true, "", remove_image},
    Route{"POST", "build", false, "", build_image},
    Route{"POST", "session", false, "", end_session},
    Route{"POST", "grpc", false, "", refuse_buildkit},
    Route{"POST", "commit", false, "", commit_container},
};

// `docker inspect` asks each in turn, and goes on only after a 404.
constexpr auto kKindsWithNone = std::to_array<std::string_view>(
    {"networks", "volumes", "plugins", "services", "tasks", "nodes", "secrets", "configs"});

bool is_version(std::string_view segment) { return segment.starts_with("v1."); }

const Route& find_route(const http::Request& request, std::string& subject) {
  const auto path = std::span(request.path).subspan(is_version(request.path[0]) ? 1 : 0);
  for (const Route& route : kRoutes) {
    const size_t fixed = route.verb.empty() ? 1 : 2;
    if (route.method != request.method || (route.has_subject ? path.size() <= fixed : path.size() != fixed) ||
        path.front() != route.group || (fixed == 2 && path.back() != route.verb))
      continue;
    subject = fmt::to_string(fmt::join(path.subspan(1, path.size() - fixed), "/"));
    return route;
  }
  const bool is_about_none = path.size() > 1 && std::ranges::count(kKindsWithNone, path[0]) > 0;
  throw Objection(
      is_about_none && request.method == "GET" ? 404 : 501,
      "dsec does not support " + quote(fmt::format("{} /{}", request.method, fmt::join(path, "/"))));
}

int status_of(const Error& error) {
  switch (error.code()) {
    case Code::unauthenticated:
      return 401;
    case Code::permission_denied:
    case Code::quota_exceeded:
      return 403;
    case Code::not_found:
    case Code::image_not_found:
    case Code::sandbox_not_found:
    case Code::process_not_found:
      return 404;
    case Code::sandbox_stopped:
    case Code::process_exists:
      return 409;
    default:
      return error.fault() != Fault::platform ? 400 : error.retryable() ? 503 : 500;
  }
}

Task<> authenticate_and_handle(Visit& visit) {
  // Also for the routes that need nothing of the node, and before any body is read.
  const Ask who{.method = "GET", .path = {"whoami"}};
  if (visit.exchange.request().is_remote || !visit.exchange.request().authorization.empty())
    co_await visit.api.call(who);
  const Route& route = find_route(visit.exchange.request(), visit.subject);
  if (visit.exchange.request().is_http_1_0) throw unsupported("HTTP/1.0");
  co_await route.handle(visit);
}

}  // namespace

Engine::Engine(const foreign::Native& native, const Settings& settings)
    : native_(native),
      settings_(settings),
      ports_(std::make_unique<PublishedPorts>(native, settings, door_)),
      untold_(std::make_unique<UntoldFailures>(door_)) {}

Engine::~Engine() = default;

bool Engine::claims(const http::Request& request) const {
  if (request.path.empty()) return false;
  return is_version(request.path[0]) ||
         std::ranges::find(kRoutes, request.path[0], &Route::group) != kRoutes.end();
}

Task<> Engine::serve(http::Exchange& exchange) {
  foreign::Api api(native_, exchange, exchange.request().authorization);
  Visit visit{exchange, api, settings_, *ports_, *untold_};
  int status = 0;
  json::object body;
  try {
    co_return co_await authenticate_and_handle(visit);
  } catch (const Objection& objection) {
    status = objection.status;
    body["message"] = codec::as_text(objection.what());
  } catch (const std::exception&) {
    status = status_of(current_error());
    body["message"] = codec::as_text(message_of(current_error()));
  }
  if (exchange.has_begun_response()) co_return exchange.cut();
  exchange.set_head(status, {});
  co_await visit.answer(status, body);
}

void Engine::open(std::string door) {
  door_ = std::move(door);
  ports_->restore();
}

void Engine::close() { ports_->close(); }

}  // namespace dsec::docker
