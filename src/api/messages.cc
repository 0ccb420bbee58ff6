#include "api/messages.h"

#include <array>
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <boost/json/value_from.hpp>

#include "api/fields.h"
#include "codec/base64.h"
#include "image/reference.h"

namespace dsec::api {
namespace {

namespace json = boost::json;

constexpr auto kOutcomes = std::to_array<const char*>({"exited", "signaled", "timed_out", "out_of_memory"});
constexpr auto kProcessKinds = std::to_array<const char*>({"command", "spawned", "shell"});
constexpr auto kFileTypes = std::to_array<const char*>(
    {"file", "directory", "symlink", "file", "fifo", "char_device", "block_device", "socket"});

template <typename Value>
json::value or_null(const std::optional<Value>& value) {
  return value ? json::value_from(*value) : nullptr;
}

json::object object_of(const node::SandboxInfo& info) {
  const node::Record& record = info.record;
  const node::SandboxSpec& spec = record.spec;
  const bool has_ended = info.state == node::State::stopped || info.state == node::State::failed;
  json::object object;
  object["id"] = record.id;
  object["state"] = name_of(info.state);
  object["backend"] = spec.backend;
  object["container_image"] = spec.container_image;
  object["workspace"] = or_null(spec.workspace);
  object["toolkits"] = json::value_from(spec.toolkits);
  object["image_digests"] = json::value_from(record.image_digests);
  object["memory_limit_mb"] = record.hardware ? record.hardware->memory_mb : spec.memory_limit_mb;
  object["cpu_cores_limit"] = or_null(spec.cpu_cores_limit);
  object["pids_limit"] = spec.pids_limit;
  object["init_user"] = as_text(spec.init_user.value_or(record.inherited.user));
  object["workdir"] = as_text(spec.workdir.value_or(record.inherited.workdir));
  object["ttl_running_stop"] = spec.ttl_running_stop;
  object["job"] = or_null(spec.job);
  object["labels"] = json::value_from(spec.labels);
  object["created_at"] = record.created_at;
  object["ended_at"] = has_ended ? json::value(record.end->at) : nullptr;
  object["end_reason"] = record.end ? as_text(name_of(record.end->reason)) : nullptr;
  object["end_message"] = record.end ? as_text(record.end->message) : nullptr;
  object["usage"] = nullptr;
  if (info.usage) {
    object["usage"] = {
        {"memory_bytes", info.usage->memory_bytes},     {"peak_memory_bytes", info.usage->peak_memory_bytes},
        {"processes", info.usage->processes},           {"cpu_seconds", or_null(info.usage->cpu_seconds)},
        {"swap_bytes", info.usage->swap_bytes},         {"reclaimed_bytes", or_null(info.reclaimed_bytes)},
        {"disk_bytes", or_null(info.usage->disk_bytes)}};
  }
  object["entrypoint"] = json::value_from(record.entrypoint);
  object["cmd"] = json::value_from(record.cmd);
  object["qos"] = or_null(spec.qos);
  object["seconds_since_pause"] = or_null(info.seconds_since_pause);
  object["disk_limit_mb"] = or_null(spec.disk_limit_mb);
  object["final_usage"] = nullptr;
  if (record.end && record.end->peak_memory_bytes) {
    object["final_usage"] = {{"peak_memory_bytes", *record.end->peak_memory_bytes},
                             {"cpu_seconds", or_null(record.end->cpu_seconds)}};
  }
  object["network_rules"] = json::value_from(record.network.rules);
  object["forked_from"] = or_null(record.forked_from);
  object["protected_paths"] = json::value_from(spec.protected_paths);
  object["hide_protected_paths"] = spec.hide_protected_paths;
  object["gpu"] = or_null(spec.gpu);
  object["gpu_device"] = or_null(record.gpu_device);
  object["machine"] = nullptr;
  if (record.hardware) {
    json::object& machine = (object["machine"] = json::parse(encode(*record.hardware))).as_object();
    machine["started_by"] = record.started_by;
  }
  object["project"] = iam::shown(record.owner.project);
  object["principal"] = iam::actor_of(record.owner.principals);
  object["movable"] = spec.movable;
  object["node_labels"] = json::value_from(spec.node_labels);
  object["node"] = info.node;
  return object;
}

json::value or_null(const std::string& text) { return text.empty() ? nullptr : as_text(text); }

json::object object_of(const image::Defaults& defaults) {
  json::object object;
  object["env"] = json::value_from(defaults.env);
  object["user"] = or_null(defaults.user);
  object["workdir"] = or_null(defaults.workdir);
  object["entrypoint"] = json::value_from(defaults.entrypoint);
  object["cmd"] = json::value_from(defaults.cmd);
  return object;
}

json::object object_of(const image::Image& image, const std::string& viewer) {
  json::array layers;
  uint64_t size = 0;
  for (const image::LayerInfo& layer : image.layers) {
    size += layer.metadata_bytes + layer.data_bytes;
    layers.push_back({{"digest", layer.digest},
                      {"metadata_bytes", layer.metadata_bytes},
                      {"data_bytes", layer.data_bytes},
                      {"inodes", layer.inodes},
                      {"source", or_null(layer.source)}});
  }
  return {{"name", image::name_seen_from(viewer, image.name)},
          {"digest", image.digest},
          {"created_at", image.created_at},
          {"size_bytes", size},
          {"layers", layers},
          {"defaults", object_of(image.defaults)},
          {"origin", or_null(image.origin)},
          {"platform", or_null(image.platform)},
          {"shared", image.is_shared},
          {"base_layers", image.base_layers},
          {"config", image.extras.empty() ? json::object() : json::parse(image.extras)},
          {"kind", name_of(image::use_of(image))},
          {"project", iam::shown(image::project_in(image.name))}};
}

json::object object_of(const tree::Entry& entry) {
  return {{"name", as_text(entry.path)},
          {"type", kFileTypes.at(static_cast<size_t>(entry.kind))},
          {"size", entry.size},
          {"mode", entry.mode},
          {"uid", entry.uid},
          {"gid", entry.gid},
          {"mtime", static_cast<double>(entry.mtime_seconds) + entry.mtime_nanoseconds / 1e9},
          {"link_target", entry.kind == tree::Kind::symlink ? as_text(entry.target) : nullptr}};
}

json::object object_of(const wire::ProcessInfo& info) {
  return {{"id", as_text(info.id)},
          {"kind", kProcessKinds.at(static_cast<size_t>(info.kind))},
          {"command", as_text(info.title)},
          {"pid", info.pid > 0 ? json::value(info.pid) : nullptr},
          {"tty", info.has_terminal},
          {"started_at", static_cast<double>(info.started_at_us) / 1e6},
          {"stdout_size", info.sizes.output},
          {"stderr_size", info.sizes.error_output},
          {"exit", info.has_ended ? json::value(api::object_of(info.exit)) : nullptr}};
}

template <typename Item>
std::string listing(const char* name, const std::vector<Item>& items, const auto&... more) {
  json::object object;
  json::array& array = object[name].emplace_array();
  for (const Item& item : items) array.push_back(object_of(item, more...));
  return json::serialize(object);
}

}  // namespace

json::object object_of(const wire::Exit& exit) {
  return {{"exit_code", exit.exit_code},
          {"outcome", kOutcomes.at(static_cast<size_t>(exit.outcome))},
          {"truncated", exit.truncated},
          {"duration", static_cast<double>(exit.duration_us) / 1e6}};
}

json::object object_of_files(const std::map<std::string, std::string>& files) {
  json::object object;
  for (const auto& [path, bytes] : files) object[path] = codec::to_base64(bytes);
  return object;
}

node::Creation parse_sandbox_request(std::string_view text) {
  Fields fields(text);
  node::Creation request;
  node::SandboxSpec& spec = request.spec;
  fields.take("backend", spec.backend);
  fields.take("container_image", spec.container_image);
  if (spec.backend == "fullvm") {
    fields.take("disk_image", spec.container_image);
    backend::ComputerSpec::visit_fields(spec.computer.emplace(),
                                        [&](const char* name, auto& field) { fields.take(name, field); });
    request.timeout += 2 * spec.computer->boot_timeout;
  }
  fields.take("workspace", spec.workspace);
  fields.take("toolkits", spec.toolkits);
  fields.take("memory_limit_mb", spec.memory_limit_mb);
  fields.take("cpu_cores_limit", spec.cpu_cores_limit);
  fields.take("disk_limit_mb", spec.disk_limit_mb);
  fields.take("pids_limit", spec.pids_limit);
  fields.take("init_user", spec.init_user);
  fields.take("env", spec.env);
  fields.take("workdir", spec.workdir);
  fields.take("ttl_running_stop", spec.ttl_running_stop);
  fields.take("job", spec.job);
  fields.take("labels", spec.labels);
  fields.take("qos", spec.qos);
  fields.take("key", request.key);
  fields.take("timeout", request.timeout);
  fields.take("network_rules", spec.network_rules);
  fields.take("protected_paths", spec.protected_paths);
  fields.take("hide_protected_paths", spec.hide_protected_paths);
  fields.take("gpu", spec.gpu);
  fields.take("movable", spec.movable);
  fields.take("node_labels", spec.node_labels);
  fields.require_no_others();
  return request;
}

void take_command_fields(Fields& fields, node::CommandSpec& command) {
  fields.take("command", command.command);
  fields.take("argv", command.argv);
  fields.take("timeout", command.timeout);
  fields.take("env", command.env);
  fields.take("cwd", command.cwd);
  fields.take("user", command.user);
  fields.take("max_output", command.max_output);
}

reward::VerifySpec parse_verification(std::string_view text, std::optional<std::string>& tests) {
  Fields fields(text);
  reward::VerifySpec spec;
  node::CommandSpec& command = spec.command;
  take_command_fields(fields, command);
  fields.take("tests", tests);
  fields.take("keep", spec.keep);
  fields.take("network_rules", spec.network_rules);
  fields.take("steering", spec.steering);
  fields.take("drop_steering", spec.drop_steering);
  fields.take("fetch", spec.fetch);
  fields.take("max_files", spec.max_files);
  fields.take("max_size", spec.max_size);
  fields.require_no_others();
  command.max_output = command.max_output.value_or(kMaxCollectedBytes);
  if (command.max_output <= kMaxCollectedBytes) return spec;
  throw Error(Code::invalid_argument, "max_output is at most 16777216 here");
}

std::string to_json(const Error& error) { return json::serialize(codec::object_of(error)); }

std::string to_json(const node::SandboxInfo& info) { return json::serialize(object_of(info)); }
std::string to_json(const std::vector<node::SandboxInfo>& infos) { return listing("sandboxes", infos); }
std::string to_json(const image::Image& image, const std::string& viewer) {
  return json::serialize(object_of(image, viewer));
}
std::string to_json(const std::vector<image::Image>& images, const std::string& viewer) {
  return listing("images", images, viewer);
}

std::string to_json(const oci::Pulled& pulled, const std::string& viewer) {
  return json::serialize(json::object{{"image", object_of(pulled.image, viewer)}, {"is_new", pulled.is_new}});
}

std::string to_json(const store::Collected& collected) {
  return json::serialize(
      json::object{{"objects", collected.objects},
                   {"bytes", collected.bytes},
                   {"spared_bytes", collected.spared_bytes},
                   {"holders", json::array(collected.holders.begin(), collected.holders.end())}});
}

std::string to_json(const tree::Entry& entry) { return json::serialize(object_of(entry)); }
std::string to_json(const std::vector<tree::Entry>& entries) { return listing("entries", entries); }
std::string to_json(const wire::ProcessInfo& info) { return json::serialize(object_of(info)); }
std::string to_json(const std::vector<wire::ProcessInfo>& infos) { return listing("processes", infos); }

std::string to_json(const wire::Offsets& offsets) {
  return json::serialize(
      json::object{{"stdout_offset", offsets.output}, {"stderr_offset", offsets.error_output}});
}

std::string to_json(const wire::Exit& exit) { return json::serialize(object_of(exit)); }

}  // namespace dsec::api
