#include <array>

#include "api/body.h"
#include "api/cluster.h"
#include "api/iam_messages.h"
#include "codec/json.h"

// The routes that manage a cluster.
namespace dsec::api {
namespace {

using async::Task;

constexpr int64_t kMostBurstMb = int64_t{1} << 40;

Cluster& cluster_of(const Context& context) {
  if (context.cluster != nullptr) return *context.cluster;
  throw Error(Code::unsupported, "this node runs on its own, as `dsec serve`; that is for a cluster");
}

Task<> refer_to_gateway(Context& context) {
  cluster_of(context);
  throw Error(Code::unsupported, "only a gateway knows that; set DSEC_ENDPOINT to one");
}

Task<> drain_node(Context& context) {
  Cluster& cluster = cluster_of(context);
  const std::string text = co_await read_json(context.exchange);
  Fields fields(text);
  bool moves = false;
  fields.take("move", moves);
  fields.require_no_others();
  const boost::json::object object =
      co_await cluster.drain(context.subject, moves, context.exchange.hangup());
  co_await send_object(context, 200, object);
}

template <Task<> (Cluster::*change)(const std::string&)>
Task<> change_node(Context& context) {
  co_await (cluster_of(context).*change)(context.subject);
  co_await context.reply.no_content();
}

Task<> move_sandbox(Context& context) {
  context.caller.require(Right::node_manage, {});
  Cluster& cluster = cluster_of(context);
  const std::string text = co_await read_json(context.exchange);
  Fields fields(text);
  std::optional<std::string> node;
  fields.take("node", node);
  fields.require_no_others();
  const boost::json::object info = co_await cluster.move(context.subject, node);
  context.caller.deed.detail = "to " + codec::field_or<std::string>(info, "node", {});
  co_await send_object(context, 200, info);
}

Task<> fill_burst_store(Context& context) {
  Cluster& cluster = cluster_of(context);
  const std::string text = co_await read_json(context.exchange);
  Fields fields(text);
  int64_t size_mb = -1;
  fields.take("size_mb", size_mb);
  if (fields.find("size_mb") == nullptr) throw Error(Code::invalid_argument, "the request lacks size_mb");
  fields.require_no_others();
  node::require_range<int64_t>("size_mb", size_mb, 0, kMostBurstMb);
  const boost::json::object object =
      co_await cluster.fill_burst_store(size_mb * kMiB, context.exchange.hangup());
  co_await send_object(context, 200, object);
}

constexpr std::array kClusterRoutes{
    Route{"GET", "v1/nodes", "", refer_to_gateway, kToWatchNode},
    Route{"GET", "v1/use", "", refer_to_gateway, kToWatchNode},
    Route{"POST", "v1/nodes/*/drain", "", drain_node, kOnNode, "node.drain"},
    Route{"POST", "v1/nodes/*/undrain", "", change_node<&Cluster::undrain>, kOnNode, "node.undrain"},
    Route{"DELETE", "v1/nodes/*", "", change_node<&Cluster::forget>, kOnNode, "node.forget"},
    Route{"POST", "v1/sandboxes/*/move", "", move_sandbox, on_sandbox(Right::node_manage), "sandbox.move"},
    Route{"POST", "v1/burst/fill", "", fill_burst_store, kOnNode, "burst.fill"},
};

}  // namespace

std::span<const Route> cluster_routes() { return kClusterRoutes; }

}  // namespace dsec::api
