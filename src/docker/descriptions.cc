#include <fmt/ranges.h>
#include <fnmatch.h>

#include <boost/json/value_from.hpp>

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "codec/json.h"
#include "docker/filters.h"
#include "docker/images.h"
#include "docker/published_ports.h"
#include "docker/routes.h"

// Containers as Docker describes them.
namespace dsec::docker {
namespace {

std::string image_id_of(const Container& container) {
  const json::array& digests = container.info.at("image_digests").as_array();
  return digests.empty() ? "" : std::string(digests[0].as_string());
}

const char* network_mode_of(const Container& container) {
  return container.info.at("network_rules").as_object().empty() ? "none" : "bridge";
}

double time_of_run(const Container& container, const char* name) {
  return container.main() != nullptr ? codec::field_or(*container.main(), name, 0.0) : 0;
}

std::string as_time(double seconds) {
  return seconds > 0 ? foreign::as_rfc_3339(seconds) : "0001-01-01T00:00:00Z";
}

json::object port_map_of(const std::vector<PortBinding>& bindings) {
  json::object map;
  for (const PortBinding& each : bindings) {
    json::array& places =
        map.emplace(fmt::format("{}/tcp", each.port), json::array()).first->value().as_array();
    places.push_back(json::object{{"HostIp", each.host_address},
                                  {"HostPort", each.host_port > 0 ? std::to_string(each.host_port) : ""}});
  }
  return map;
}

json::object state_of(const Container& container) {
  const std::optional<Error> failure = container.failure();
  const json::object* const exit =
      container.main() != nullptr ? container.main()->at("exit").if_object() : nullptr;
  return {{"Status", container.status()},
          {"Running", container.is_running()},
          {"Paused", container.status() == "paused"},
          {"Restarting", false},
          {"OOMKilled", exit != nullptr && exit->at("outcome") == "out_of_memory"},
          {"Dead", container.status() == "dead"},
          {"Pid", 0},  // Some clients would kill it on their own machine.
          {"ExitCode", container.exit_code()},
          {"Error", failure ? message_of(*failure) : ""},
          {"StartedAt", as_time(time_of_run(container, "started_at"))},
          {"FinishedAt", as_time(time_of_run(container, "ended_at"))}};
}

json::object host_config_of(const Container& container) {
  const json::object& info = container.info;
  return {{"AutoRemove", container.removes_itself()},
          {"NetworkMode", network_mode_of(container)},
          {"PortBindings", port_map_of(container.config.ports)},
          {"Memory", info.at("memory_limit_mb").to_number<uint64_t>() * kMiB},
          {"NanoCpus", std::llround(codec::field_or(info, "cpu_cores_limit", 0.0) * 1e9)},
          {"PidsLimit", info.at("pids_limit")},
          {"Runtime", info.at("backend") == "microvm" ? "microvm" : "runc"},
          {"Privileged", false},
          {"Binds", nullptr},
          {"CapAdd", nullptr},
          {"MemorySwap", 0},
          {"RestartPolicy", json::object{{"Name", "no"}, {"MaximumRetryCount", 0}}},
          {"LogConfig", json::object{{"Type", "json-file"}, {"Config", json::object()}}}};
}

json::object config_of(const Container& container) {
  const Config& config = container.config;
  return {{"Hostname", "sandbox"},
          {"User", container.info.at("init_user")},
          {"AttachStdin", config.closes_stdin},
          {"AttachStdout", true},
          {"AttachStderr", true},
          {"Tty", config.has_terminal},
          {"OpenStdin", config.opens_stdin},
          {"StdinOnce", config.closes_stdin},
          {"Env", json::array()},
          {"Cmd", json::value_from(config.cmd)},
          {"Entrypoint", config.entrypoint.empty() ? json::value() : json::value_from(config.entrypoint)},
          {"Image", config.image},
          {"WorkingDir", container.info.at("workdir")},
          {"Labels", container.own_labels()},
          {"StopTimeout", config.stop_timeout}};
}

json::object inspection_of(const Container& container) {
  const std::vector<std::string> argv = container.config.argv();
  return {{"Id", container.id()},
          {"Name", "/" + container.name()},
          {"Sandbox", container.sandbox()},
          {"Created", as_time(container.info.at("created_at").to_number<double>())},
          {"Path", argv[0]},
          {"Args", json::array(argv.begin() + 1, argv.end())},
          {"State", state_of(container)},
          {"Image", image_id_of(container)},
          {"RestartCount", 0},
          {"Platform", "linux"},
          {"Mounts", json::array()},
          {"HostConfig", host_config_of(container)},
          {"Config", config_of(container)},
          {"NetworkSettings", json::object{{"Ports", port_map_of(published_by(container))},
                                           {"IPAddress", ""},
                                           {"Networks", json::object()}}}};
}

std::string time_since(double moment) {
  const auto seconds = static_cast<int64_t>(std::max(unix_now() - moment, 0.0));
  if (seconds < 120) return fmt::format("{} seconds", seconds);
  return seconds < 7200 ? fmt::format("{} minutes", seconds / 60) : fmt::format("{} hours", seconds / 3600);
}

std::string status_line_of(const Container& container) {
  if (container.status() == "exited")
    return fmt::format("Exited ({}) {} ago", container.exit_code(),
                       time_since(time_of_run(container, "ended_at")));
  if (!container.is_running()) return "Created";
  return "Up " + time_since(time_of_run(container, "started_at")) +
         (container.status() == "paused" ? " (Paused)" : "");
}

json::object summary_of(const Container& container) {
  json::array ports;
  for (const PortBinding& each : published_by(container)) {
    ports.push_back(json::object{{"IP", each.host_address},
                                 {"PrivatePort", each.port},
                                 {"PublicPort", each.host_port},
                                 {"Type", "tcp"}});
  }
  return {{"Id", container.id()},
          {"Names", json::array{"/" + container.name()}},
          {"Image", container.config.image},
          {"ImageID", image_id_of(container)},
          {"Command", fmt::to_string(fmt::join(container.config.argv(), " "))},
          {"Created", static_cast<int64_t>(container.info.at("created_at").to_number<double>())},
          {"Ports", ports},
          {"Labels", container.own_labels()},
          {"State", container.status()},
          {"Status", status_line_of(container)},
          {"HostConfig", json::object{{"NetworkMode", network_mode_of(container)}}},
          {"NetworkSettings", json::object{{"Networks", json::object()}}},
          {"Mounts", json::array()}};
}

// Docker takes a regular expression. A whole one could hold up the loop, so this takes the usual part.
std::string as_wildcards(std::string_view expression) {
  if (expression.find_first_of("()[]{}|+") != std::string_view::npos)
    throw unsupported("the name filter " + quote(expression), "it takes text with ^, $, . and .*");
  std::string pattern = expression.starts_with('^') ? "" : "*";
  for (size_t at = expression.starts_with('^') ? 1 : 0; at < expression.size(); ++at) {
    const std::string_view rest = expression.substr(at);
    if (rest == "$") return pattern;
    if (rest.starts_with("/?") || rest.starts_with(".*")) {
      pattern += rest[0] == '.' ? "*" : "";
      ++at;
    } else if (rest.starts_with('\\')) {
      pattern += expression.substr(at++, 2);
    } else {
      pattern += rest[0] == '.' ? '?' : rest[0];
    }
  }
  return pattern + '*';
}

bool passes(const Filters& filters, const Container& container) {
  const auto is_named = [&](const std::string& expression) {
    const std::string pattern = as_wildcards(expression);
    return ::fnmatch(pattern.c_str(), container.name().c_str(), 0) == 0 ||
           ::fnmatch(pattern.c_str(), ('/' + container.name()).c_str(), 0) == 0;
  };
  const auto is_from = [&](const std::string& image) {
    return with_tag(familiar_name(image)) == with_tag(familiar_name(container.config.image)) ||
           begins_id(image, image_id_of(container));
  };
  const auto has_exited_with = [&](const std::string& code) {
    return container.status() == "exited" && code == std::to_string(container.exit_code());
  };
  return filters.pass("id", [&](const std::string& id) { return container.id().starts_with(id); }) &&
         filters.pass("status", [&](const std::string& status) { return status == container.status(); }) &&
         filters.pass("name", is_named) && filters.pass("ancestor", is_from) &&
         filters.pass("exited", has_exited_with) && filters.pass_labels(container.own_labels());
}

}  // namespace

Task<> inspect_container(Visit& visit) {
  const Container container = co_await find_container_or_remains(visit, visit.subject);
  if (container.status() == "removed") throw Objection(404, "No such container: " + visit.subject);
  const json::value answer = inspection_of(container);
  co_await visit.answer(200, answer);
}

Task<> list_containers(Visit& visit) {
  visit.refuse_queries({"since", "before"});
  const Filters filters(visit, {"id", "name", "label", "status", "ancestor", "exited"});
  const int64_t limit = visit.number("limit").value_or(0);
  const bool wants_all = visit.flag("all") || limit > 0 || filters.has("status");
  const std::vector<Container> containers = co_await find_containers(visit.api, {});
  json::array listed;
  for (auto each = containers.rbegin();
       each != containers.rend() && (limit <= 0 || std::ssize(listed) < limit); ++each) {
    if ((wants_all || each->is_running()) && passes(filters, *each)) listed.push_back(summary_of(*each));
  }
  co_await visit.answer(200, listed);
}

}  // namespace dsec::docker
