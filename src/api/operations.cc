#include "api/operations.h"

#include <array>

namespace dsec::api {
namespace {

using Body = Logged::Body;
using enum Logged::Repeat;

constexpr std::string_view kOnSandbox = "v1/sandboxes/*";

// The names are public, and stored.
constexpr std::array kLogged{
    Logged{"exec", "POST", "/exec/stream", Body::json_line, joins, kFramesType},
    Logged{"exec", "POST", "/exec", Body::json, joins, kCollectedType},
    Logged{"spawn", "POST", "/processes", Body::json, joins},
    Logged{"open_shell", "POST", "/shells", Body::json, joins},
    Logged{"start_main", "POST", "/main", Body::json, is_unknown},
    Logged{"wait", "GET", "/processes/*", Body::none, takes_no_key},
    Logged{"kill", "DELETE", "/processes/*", Body::none, runs_again},
    Logged{"read_output", "GET", "/processes/*/output", Body::none, takes_no_key, kFramesType},
    Logged{"write_stdin", "POST", "/processes/*/stdin", Body::bytes, is_unknown},
    Logged{"signal", "POST", "/processes/*/signal", Body::json, is_unknown},
    Logged{"resize", "POST", "/processes/*/resize", Body::json, runs_again},
    Logged{"read_file", "GET", "/file", Body::none, runs_again, "application/octet-stream"},
    Logged{"write_file", "PUT", "/file", Body::bytes, runs_again},
    Logged{"download", "GET", "/tree", Body::none, runs_again, "application/x-tar"},
    Logged{"upload", "PUT", "/tree", Body::bytes, runs_again},
    Logged{"lend_file", "GET", "/loan", Body::none, takes_no_key},
    Logged{"stat", "GET", "/stat", Body::none, runs_again},
    Logged{"list_dir", "GET", "/dir", Body::none, runs_again},
    Logged{"make_dir", "PUT", "/dir", Body::none, runs_again},
    Logged{"remove", "DELETE", "/file", Body::none, runs_again},
    Logged{"rename", "POST", "/rename", Body::none, is_unknown},
    Logged{"watch", "PUT", "/watches/*", Body::none, runs_again},
    Logged{"unwatch", "DELETE", "/watches/*", Body::none, is_unknown},
    Logged{"request", "POST", "/ports/*/request", Body::json_line, is_unknown, kFramesType},
    Logged{"connect", "GET", "/ports/*/tunnel", Body::none, takes_no_key},
    Logged{"screenshot", "GET", "/screen", Body::none, runs_again, "image/png"},
    Logged{"input", "POST", "/input", Body::json, is_unknown},
    Logged{"set_network_rules", "PUT", "/network/rules", Body::json, runs_again},
    Logged{"set_deadline", "PUT", "/deadline", Body::json, runs_again},
    Logged{"verify", "POST", "/verify", Body::json, runs_again, kCollectedType},
    Logged{"pack_diff", "POST", "/pack", Body::json, runs_again},
    Logged{"fork", "POST", "/fork", Body::json, takes_no_key},  // Its own key makes the forks' ids.
    Logged{"pause", "POST", "/pause", Body::none, runs_again},
    Logged{"resume", "POST", "/resume", Body::none, runs_again},
    Logged{"stop", "DELETE", "", Body::none, takes_no_key},
};

bool is_route_of(const Route& route, const Logged& logged) {
  return route.method == logged.method && route.path.starts_with(kOnSandbox) &&
         route.path.substr(kOnSandbox.size()) == logged.path;
}

}  // namespace

const Logged* find_logged(const Route& route) {
  const auto* const found =
      std::ranges::find_if(kLogged, [&](const Logged& each) { return is_route_of(route, each); });
  return found == kLogged.end() ? nullptr : found;
}

const Logged* find_logged(std::string_view name) {
  const auto* const found = std::ranges::find(kLogged, name, &Logged::name);
  return found == kLogged.end() ? nullptr : found;
}

const Route& route_of(const Logged& logged) {
  return *std::ranges::find_if(all_routes(), [&](const Route& each) { return is_route_of(each, logged); });
}

std::string_view part_of(const Logged& logged) {
  if (logged.path.starts_with("/processes/")) return "process";
  if (logged.path.starts_with("/watches/")) return "watch";
  return logged.path.starts_with("/ports/") ? "port" : "";
}

}  // namespace dsec::api
