#include "cli/requests.h"

#include <boost/algorithm/string/case_conv.hpp>
#include <boost/json/value.hpp>
#include <charconv>
#include <cmath>
#include <cstdlib>

#include "base/error.h"
#include "base/text.h"

namespace dsec::cli {
namespace {

namespace json = boost::json;

template <typename Value>
void set(json::object& object, std::string_view key, const std::optional<Value>& value) {
  if (value) object[key] = *value;
}

// `bare` gives the value of a KEY that has no "=", or null to leave it out.
json::object pairs_of(const std::vector<std::string>& words, const char* (*bare)(const char* key)) {
  json::object pairs;
  for (const std::string& word : words) {
    if (const size_t equals = word.find('='); equals != std::string::npos) {
      pairs[word.substr(0, equals)] = word.substr(equals + 1);
    } else if (const char* const value = bare(word.c_str())) {
      pairs[word] = value;
    }
  }
  return pairs;
}

}  // namespace

json::object variables_of(const std::vector<std::string>& words) {
  return pairs_of(words, [](const char* key) -> const char* { return std::getenv(key); });
}

json::object labels_of(const std::vector<std::string>& words) {
  return pairs_of(words, [](const char*) { return ""; });
}

int64_t parse_mebibytes(std::string_view size) {
  double number = 0;
  const auto [end, failure] = std::from_chars(size.begin(), size.end(), number, std::chars_format::fixed);
  const std::string unit = boost::to_lower_copy(std::string(end, size.end()));

  std::optional<double> mebibytes;
  int exponent = -20;
  for (const std::string prefix : {"", "k", "m", "g", "t"}) {
    if (unit == prefix || unit == prefix + "b" || unit == prefix + "ib") {
      mebibytes = std::ldexp(number, exponent);
    }
    exponent += 10;
  }
  if (failure != std::errc() || !mebibytes || !(*mebibytes >= 1 && *mebibytes < 0x1p53)) {
    throw Error(Code::invalid_argument, quote(size) + " is not a size such as 512m or 2g");
  }
  return static_cast<int64_t>(*mebibytes);
}

json::object rules_of(const NetworkRules& rules) {
  json::object object;
  for (const std::string& rule : rules.allowed) object[rule] = true;
  for (const std::string& rule : rules.denied) object[rule] = false;
  return object;
}

json::object sandbox_request(const SandboxOptions& options) {
  json::object request;
  request["container_image"] = options.image;
  set(request, "workspace", options.workspace);
  request["toolkits"] = json::array(options.toolkits.begin(), options.toolkits.end());
  set(request, "backend", options.backend);
  set(request, "memory_limit_mb", options.memory_mb);
  set(request, "cpu_cores_limit", options.cpus);
  set(request, "disk_limit_mb", options.disk_mb);
  set(request, "pids_limit", options.pids_limit);
  set(request, "qos", options.qos);
  set(request, "gpu", options.gpu);
  set(request, "init_user", options.context.user);
  set(request, "workdir", options.context.workdir);
  request["env"] = variables_of(options.context.env);
  set(request, "ttl_running_stop", options.ttl);
  set(request, "timeout", options.create_timeout);
  set(request, "job", options.job);
  request["labels"] = labels_of(options.labels);
  request["network_rules"] = rules_of(options.network);
  request["protected_paths"] = json::array(options.protected_paths.begin(), options.protected_paths.end());
  if (options.hides_protected_paths) request["hide_protected_paths"] = true;
  if (options.is_movable) request["movable"] = true;
  if (!options.node_labels.empty()) request["node_labels"] = labels_of(options.node_labels);
  const FullVmOptions& vm = options.full_vm;
  const size_t common_fields = request.size();
  set(request, "firmware", vm.firmware);
  set(request, "disk_bus", vm.disk_bus);
  set(request, "network_card", vm.network_card);
  set(request, "display", vm.display);
  set(request, "screen_width", vm.screen_width);
  set(request, "screen_height", vm.screen_height);
  set(request, "agent", vm.agent);
  set(request, "boot_timeout", vm.boot_timeout);
  if (vm.cold_boot) request["cold_boot"] = true;
  if (vm.no_wait) request["wait_for_boot"] = false;
  if (request.size() > common_fields && options.backend != "fullvm")
    throw Error(Code::invalid_argument, "the options of a full VM need --backend fullvm");
  return request;
}

json::object command_request(const ExecOptions& options) {
  json::object request;
  if (!options.argv.empty()) {
    request["argv"] = json::array(options.argv.begin(), options.argv.end());
  } else if (!options.tty) {
    request["command"] = R"(exec "${BASH:-/bin/sh}")";  // The node's choice of shell, to read stdin.
  }
  set(request, "user", options.context.user);
  set(request, "cwd", options.context.workdir);
  request["env"] = variables_of(options.context.env);
  set(request, "timeout", options.timeout);
  set(request, "max_output", options.max_output);
  return request;
}

std::vector<std::string> words_to_run(const ExecOptions& options, const json::object& sandbox) {
  std::vector<std::string> words;
  const auto add_from_image = [&](const char* key) {
    if (options.entrypoint || !sandbox.contains(key)) return;  // An older node has neither.
    for (const json::value& word : sandbox.at(key).as_array()) words.emplace_back(word.as_string());
  };
  add_from_image("entrypoint");
  if (options.entrypoint) words = {*options.entrypoint};
  if (words == std::vector<std::string>{""}) words.clear();
  if (options.argv.empty()) add_from_image("cmd");
  words.insert(words.end(), options.argv.begin(), options.argv.end());
  if (!words.empty()) return words;
  throw Error(Code::invalid_argument, options.entrypoint
                                          ? "COMMAND is required with an empty --entrypoint"
                                          : "COMMAND is required: the image has no ENTRYPOINT or CMD");
}

}  // namespace dsec::cli
