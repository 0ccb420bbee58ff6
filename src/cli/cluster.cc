#include "cli/cluster.h"

#include <fmt/format.h>

#include "base/units.h"
#include "cli/answers.h"
#include "cli/reconnect.h"

namespace dsec::cli {
namespace {

namespace json = boost::json;

std::string node_target(std::string_view node) {
  if (node.empty()) throw Error(Code::invalid_argument, "the node's id is empty");
  return "/v1/nodes/" + escape(node);
}

uint64_t whole_at(const json::value& object, std::string_view key) {
  return object.at(key).to_number<uint64_t>();
}

Row node_row(const json::value& node) {
  return {text_at(node, "id"),
          text_at(node, "state"),
          text_at(node, "pool"),
          text_at(node, "address"),
          fmt::format("{}/{}", whole_at(node, "sandboxes"), whole_at(node, "capacity")),
          fmt::format("{:.0f}%", 100 * node.at("use").to_number<double>()),
          std::to_string(whole_at(node, "cores")),
          format_bytes(whole_at(node, "memory_mb") * kMiB),
          std::to_string(whole_at(node, "gpus")),
          text_at(node, "version"),
          labels_at(node)};
}

Row burst_image_row(const json::value& image) {
  return {text_at(image, "name"), std::to_string(whole_at(image, "uses")),
          format_bytes(whole_at(image, "size_bytes"))};
}

}  // namespace

int list_nodes(const Client& client, const ClusterOptions& options) {
  const json::value cluster = client.call("GET", "/v1/nodes");
  if (cluster.at("etcd") != true) report("the gateway has lost etcd, so this may be out of date");
  print_listing(
      cluster.at("nodes"), options.list,
      {"ID", "STATE", "POOL", "ADDRESS", "SANDBOXES", "USE", "CORES", "MEMORY", "GPUS", "VERSION", "LABELS"},
      node_row);
  return 0;
}

int drain_node(const Client& client, const ClusterOptions& options) {
  const json::value drained =
      call_persistently(client, "POST", node_target(options.node) + "/drain", {{"move", options.moves}});
  std::vector<Row> rows{{text_at(drained, "node"), "draining"}};
  for (const json::value& each : drained.at("moved").as_array())
    rows.push_back({text_at(each, "sandbox"), "moved to " + text_at(each, "node")});
  for (const json::value& each : drained.at("stayed").as_array())
    rows.push_back({text_at(each, "sandbox"), "stayed: " + text_at(each, "reason")});
  const int64_t rollouts = drained.at("rollouts").to_number<int64_t>();
  if (rollouts > 0)
    rows.push_back({"rollouts", std::to_string(rollouts) + " that it runs or leads are unfinished"});
  print(options.list.json ? format_json(drained) : format_table(rows));
  return options.moves && (rollouts > 0 || !drained.at("stayed").as_array().empty()) ? 1 : 0;
}

int undrain_node(const Client& client, const ClusterOptions& options) {
  call_persistently(client, "POST", node_target(options.node) + "/undrain");
  return 0;
}

int forget_node(const Client& client, const ClusterOptions& options) {
  client.call("DELETE", node_target(options.node));
  return 0;
}

int move_sandbox(const Client& client, const ClusterOptions& options) {
  const std::string target = sandbox_target(options.sandbox) + "/move";
  // With no destination, a repeat would move it once more.
  const json::value sandbox =
      options.destination ? call_persistently(client, "POST", target, {{"node", *options.destination}})
                          : client.call("POST", target, json::object());
  print(printable(text_at(sandbox, "node")) + '\n');
  return 0;
}

int fill_burst_store(const Client& client, const ClusterOptions& options) {
  const json::value store =
      call_persistently(client, "POST", "/v1/burst/fill", {{"size_mb", options.size_mb.value_or(0)}});
  print_listing(store.at("images"), {}, {"IMAGE", "USES", "SIZE"}, burst_image_row);
  print(fmt::format("the store holds {}: copied {}, removed {}\n",
                    format_bytes(whole_at(store, "size_bytes")),
                    format_bytes(whole_at(store, "copied_bytes")), store.at("removed").as_array().size()));
  return 0;
}

}  // namespace dsec::cli
