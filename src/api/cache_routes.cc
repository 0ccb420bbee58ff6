#include <fmt/format.h>

#include <array>

#include "api/route.h"
#include "cache/ledger.h"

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

async::Task<> check_reads(Context& context) {
  const auto call = co_await context.call();
  call->sandbox().layers.check_since_first_command();
  co_await context.reply.json(200, "{}");
}

constexpr std::array kCacheRoutes{
    Route{"GET", "v1/cache", "", inspect_cache, kOnNode},
    Route{"GET", "v1/sandboxes/*/reads", "", check_reads, on_sandbox(Right::sandbox_exec)},
};

}  // namespace

std::span<const Route> cache_routes() { return kCacheRoutes; }

}  // namespace dsec::api
