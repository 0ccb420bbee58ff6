#include <fmt/format.h>

#include <array>

#include "api/iam_messages.h"
#include "cache/ledger.h"
#include "node/image_calls.h"

namespace dsec::api {
namespace {

std::string text_of(const cache::Counters& counters) {
  return fmt::format(
      R"({{"stored_bytes":{},"limit_bytes":{},"on_demand_bytes":{},"read_ahead_bytes":{},"prefetched_bytes":{},)"
      R"("evicted_bytes":{},"unstored_bytes":{},"damaged_chunks":{},"fetches":{},"failures":{}}})",
      counters.stored_bytes.load(), counters.limit_bytes.load(), counters.on_demand_bytes.load(),
      counters.read_ahead_bytes.load(), counters.prefetched_bytes.load(), counters.evicted_bytes.load(),
      counters.unstored_bytes.load(), counters.damaged_chunks.load(), counters.fetches.load(),
      counters.failures.load());
}

async::Task<> inspect_cache(Context& context) {
  static const cache::Counters none{};
  const cache::Counters* const counters = context.services.backend.cache_counters();
  const std::string text = text_of(counters != nullptr ? *counters : none);
  co_await context.reply.json(200, text);
}

async::Task<> measure_image(Context& context) {
  const node::WantedImages wanted = co_await context.images.find_one(context.subject);
  const image::Image image = co_await node::find_image(context.services, wanted.references[0]);
  const std::vector<uint64_t> bytes = co_await node::measure_layers(context.services, image);
  boost::json::object object;
  boost::json::object& here = object["nodes"].emplace_array().emplace_back(nullptr).emplace_object();
  here["node"] = context.services.records.node_id();
  boost::json::array& layers = here["layers"].emplace_array();
  for (const image::LayerInfo& layer : image.layers) {
    layers.push_back({{"digest", layer.digest},
                      {"data_bytes", layer.data_bytes},
                      {"cached_bytes", bytes.at(layers.size())}});
  }
  co_await send_object(context, 200, object);
}

async::Task<> check_reads(Context& context) {
  const auto call = co_await context.call();
  call->sandbox().layers.check_since_first_command();
  co_await context.reply.json(200, "{}");
}

constexpr std::array kCacheRoutes{
    Route{"GET", "v1/cache", "", inspect_cache, kToWatchNode},
    Route{"GET", "v1/images/*/cache", "", measure_image, in_project(Right::image_read)},
    Route{"GET", "v1/sandboxes/*/reads", "", check_reads, on_sandbox(Right::sandbox_exec)},
};

}  // namespace

std::span<const Route> cache_routes() { return kCacheRoutes; }

}  // namespace dsec::api
