#include <array>

#include "api/figures.h"
#include "api/iam_messages.h"
#include "base/text.h"

namespace dsec::api {
namespace {

async::Task<> tell_status(Context& context) {
  const Figures figures = co_await measure_figures(context);
  boost::json::object object{{"at", unix_now()}};
  object["nodes"].emplace_array().push_back({{"id", context.services.records.node_id()},
                                             {"state", "ready"},
                                             {"figures", object_of_figures(context, figures)}});
  co_await send_object(context, 200, object);
}

async::Task<> tell_metrics(Context& context) {
  const std::string& here = context.services.records.node_id();
  if (const std::string asked = context.query("node").value_or(here); asked != here)
    throw Error(Code::not_found, "this node is " + here + ", and not " + quote(asked));
  const Figures figures = co_await measure_figures(context);
  const std::string text = to_metrics(context, figures);
  co_await context.reply.bytes(telemetry::kMetricsType, text);
}

async::Task<> tell_targets(Context& context) {
  return context.reply.json(200, to_targets(context.exchange, {context.services.records.node_id()}));
}

constexpr std::array kMonitoringRoutes{
    Route{"GET", "v1/status", "", tell_status, kToWatchNode},
    Route{"GET", "metrics", "node", tell_metrics, kToWatchNode},
    Route{"GET", "metrics/targets", "", tell_targets, kToWatchNode},
};

}  // namespace

std::span<const Route> monitoring_routes() { return kMonitoringRoutes; }

}  // namespace dsec::api
