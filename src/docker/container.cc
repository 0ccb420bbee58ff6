#include "docker/container.h"

#include <fmt/format.h>

#include <boost/json/serialize.hpp>
#include <boost/json/value_from.hpp>

#include "base/text.h"
#include "codec/json.h"

namespace dsec::docker {
namespace {

constexpr int kConfigFormat = 1;
constexpr size_t kNodeDigits = 8;
constexpr size_t kSandboxDigits = 16;
constexpr int kKilled = 128 + SIGKILL;

void visit_config(auto& config, const auto& visit) {
  visit("image", config.image);
  visit("entrypoint", config.entrypoint);
  visit("cmd", config.cmd);
  visit("tty", config.has_terminal);
  visit("tty_size", config.terminal_size);
  visit("opens_stdin", config.opens_stdin);
  visit("closes_stdin", config.closes_stdin);
  visit("stop_signal", config.stop_signal);
  visit("stop_timeout", config.stop_timeout);
}

// Whoever may run commands may write the note, so a bad one must not break a listing.
std::optional<Config> decode_config(const std::string& text) try {
  const json::object stored = foreign::parse_object(text, "a container's config");
  if (stored.at("format") != kConfigFormat) return std::nullopt;
  Config config{.ports = bindings_from(stored.at("ports"))};
  visit_config(config, [&](const char* name, auto& field) { field = codec::field_or(stored, name, field); });
  return config.argv().empty() ? std::nullopt : std::optional(config);
} catch (const std::exception&) {
  return std::nullopt;
}

Objection no_such_container(const std::string& reference) { return {404, "No such container: " + reference}; }

Task<std::optional<Container>> look_up_sandbox(foreign::Api& api, const std::string& sandbox) {
  const Ask ask = ask_sandbox("GET", sandbox, {"main"});
  try {
    json::object info = co_await foreign::call_patiently(api, ask);
    co_return as_container(std::move(info));
  } catch (const Error& error) {
    if (error.code() != Code::sandbox_not_found) throw;
  }
  co_return std::nullopt;
}

Task<std::optional<Container>> look_up(foreign::Api& api, const std::string& reference) {
  if (const auto sandbox = sandbox_in(reference)) co_return co_await look_up_sandbox(api, *sandbox);
  const std::string name = reference.substr(reference.starts_with('/') ? 1 : 0);
  if (name.empty()) co_return std::nullopt;
  std::vector<Container> found = co_await find_containers(api, name);
  if (!found.empty()) co_return std::move(found[0]);
  if (name.starts_with("sb-")) co_return co_await look_up_sandbox(api, name);
  if (!is_hex(name)) co_return std::nullopt;
  found = co_await find_containers(api, {});
  std::erase_if(found, [&](const Container& each) { return !each.id().starts_with(name); });
  if (found.size() > 1) throw Objection(400, "multiple IDs found with provided prefix: " + name);
  if (found.empty()) co_return std::nullopt;
  co_return std::move(found[0]);
}

}  // namespace

json::array to_json(const std::vector<PortBinding>& bindings) {
  json::array stored;
  for (const PortBinding& each : bindings)
    stored.push_back(json::array{each.port, each.host_address, each.host_port});
  return stored;
}

std::vector<PortBinding> bindings_from(const json::value& stored) {
  std::vector<PortBinding> bindings;
  for (const json::value& each : stored.as_array()) {
    bindings.push_back({each.at(0).to_number<uint16_t>(), std::string(each.at(1).as_string()),
                        each.at(2).to_number<uint16_t>()});
  }
  return bindings;
}

std::vector<std::string> Config::argv() const {
  std::vector<std::string> words = entrypoint;
  words.insert(words.end(), cmd.begin(), cmd.end());
  return words;
}

std::string encode(const Config& config) {
  json::object stored{{"format", kConfigFormat}, {"ports", to_json(config.ports)}};
  visit_config(config, [&](const char* name, const auto& field) { stored[name] = json::value_from(field); });
  return json::serialize(stored);
}

std::string Container::id() const { return id_in(sandbox(), std::string(kOwnDigits, '0')); }

json::object Container::own_labels() const {
  json::object labels = info.at("labels").as_object();
  for (const char* const ours : {kNameLabel, kPublishingLabel}) labels.erase(ours);
  return labels;
}

std::string_view Container::status() const {
  const json::value& state = info.at("state");
  if (info.at("end_reason") == "lost" || info.at("end_reason") == "crashed") return "dead";
  if (state == "stopped" || state == "stopping") return "removed";
  if (main() == nullptr) return "created";
  if (!main()->at("ended_at").is_null()) return "exited";
  return state == "paused" ? "paused" : "running";
}

std::optional<Error> Container::failure() const {
  if (main() != nullptr && main()->at("error").is_object()) return codec::error_from(main()->at("error"));
  if (status() != "dead" || (main() != nullptr && main()->at("exit").is_object())) return std::nullopt;
  const Code code = info.at("end_reason") == "crashed" ? Code::sandbox_crashed : Code::sandbox_lost;
  return Error(code, "the container has died: " + text_at(info, "end_message"));
}

int Container::exit_code() const {
  if (const std::optional<Error> error = failure()) return exit_code_for(*error);
  if (main() == nullptr || is_running()) return 0;
  return main()->at("exit").is_object() ? main()->at("exit").at("exit_code").to_number<int>() : kKilled;
}

void Container::require_running() const {
  if (!is_running()) throw conflict("container " + id() + " is not running");
}

void Container::require_unpaused() const {
  if (status() == "paused") throw conflict("Container " + id() + " is paused, unpause the container first");
}

std::string main_process(int64_t run) { return fmt::format("main-{}", run); }

// The part that differs comes first, since clients show twelve digits.
std::string id_in(const std::string& sandbox, std::string_view own_digits) {
  const std::vector<std::string_view> parts = split(sandbox, '-');
  return fmt::format("{}{}{}", parts.at(2), parts.at(1), own_digits);
}

std::optional<std::string> sandbox_in(std::string_view id) {
  if (id.size() != kSandboxDigits + kNodeDigits + kOwnDigits || !is_hex(id)) return std::nullopt;
  return fmt::format("sb-{}-{}", id.substr(kSandboxDigits, kNodeDigits), id.substr(0, kSandboxDigits));
}

bool is_hex(std::string_view text) {
  return !text.empty() && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

int exit_code_for(const Error& failure) {
  if (failure.fault() == Fault::platform) return kPlatformFailed;
  return failure.code() == Code::command_not_found || failure.os_error() == ENOENT ? 127 : 126;
}

// The CLI takes its exit code from these words.
std::string describe_start_failure(const Error& failure) {
  const char* const words = failure.code() == Code::command_not_found ? "executable file not found: "
                            : failure.code() != Code::command_not_executable || failure.os_error() == ENOEXEC
                                ? ""
                            : failure.os_error() == ENOENT ? "no such file or directory: "
                                                           : "permission denied: ";
  return words + message_of(failure);
}

std::optional<Container> as_container(json::object info) {
  if (!info.contains("notes") || !info.at("labels").as_object().contains(kNameLabel)) return std::nullopt;
  std::optional<Config> config = decode_config(text_at(info.at("notes"), kConfigNote));
  if (!config) return std::nullopt;
  return Container{std::move(info), std::move(*config)};
}

Task<std::vector<Container>> find_containers(foreign::Api& api, const std::string& name) {
  std::vector<std::string> labels;
  if (!name.empty()) labels.push_back(fmt::format("{}={}", kNameLabel, name));
  json::array infos = co_await foreign::list_sandboxes(api, labels);
  std::vector<Container> containers;
  for (json::value& info : infos) {
    std::optional<Container> container = as_container(std::move(info.as_object()));
    if (container && container->info.at("end_reason").is_null()) containers.push_back(std::move(*container));
  }
  co_return containers;
}

Task<Container> find_container_or_remains(Visit& visit, const std::string& reference) {
  std::optional<Container> found = co_await look_up(visit.api, reference);
  if (!found) throw no_such_container(reference);
  co_return std::move(*found);
}

Task<Container> find_container(Visit& visit, const std::string& reference) {
  Container found = co_await find_container_or_remains(visit, reference);
  if (found.status() == "removed")
    throw no_such_container(reference + ": " + text_at(found.info, "end_message"));
  if (found.status() == "dead")
    throw found.failure().value_or(Error(Code::sandbox_lost, text_at(found.info, "end_message")));
  co_return found;
}

Task<json::object> await_run(foreign::Api& api, const std::string& sandbox, const char* until, int64_t run,
                             std::optional<int64_t> timeout) {
  Ask ask = ask_sandbox("GET", sandbox, {"main"});
  ask.query.emplace_back("until", until);
  ask.query.emplace_back("run", std::to_string(run));
  if (timeout) ask.query.emplace_back("timeout", std::to_string(*timeout));
  co_return co_await foreign::call_patiently(api, ask);
}

}  // namespace dsec::docker
