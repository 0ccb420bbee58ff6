#include "api/messages.h"

#include <array>
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <boost/json/value_from.hpp>

#include "codec/base64.h"
#include "codec/fields.h"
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

json::object object_of(const node::MainRun& run) {
  return {{"run", run.number},
          {"process", run.process()},
          {"pid", run.pid > 0 ? json::value(run.pid) : nullptr},
          {"started_at", run.started_at},
          {"ended_at", or_null(run.ended_at)},
          {"exit", run.exit ? json::value(api::object_of(*run.exit)) : nullptr},
          {"error", run.error ? json::value(codec::object_of(*run.error)) : nullptr}};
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
  object["nested_namespaces"] = spec.nested_namespaces;
  object["stops_with_main"] = spec.stops_with_main;
  object["output_grace"] = spec.output_grace;
  object["calls"] = info.calls;
  const auto& [notes, deadline, main] = record.course;
  object["notes"] = json::value_from(notes);
  object["deadline"] = deadline ? json::value(deadline->at) : nullptr;
  object["at_deadline"] = deadline && deadline->pauses ? "pause" : "stop";
  object["main"] = main ? json::value(object_of(*main)) : nullptr;
  object["start"] = record.start ? json::value(record.start->to_json()) : nullptr;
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

std::string to_json(const node::ChangedFiles& files) {
  json::object object;
  json::array& changes = object["changes"].emplace_array();
  for (const auto& [path, each] : files.by_path) {
    changes.push_back(
        {{"path", as_text('/' + path)},
         {"change", each.change},
         {"type", each.kind ? as_text(kFileTypes.at(static_cast<size_t>(*each.kind))) : nullptr},
         {"size", each.size}});
  }
  object["truncated"] = files.is_truncated;
  return json::serialize(object);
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
