#include "api/figures.h"

#include <boost/asio/ip/host_name.hpp>
#include <cstdlib>

#include "api/messages.h"
#include "cache/ledger.h"

namespace dsec::api {

async::Task<Figures> measure_figures(const Parts& parts) {
  node::Services& services = parts.services;
  backend::HostMemory memory;
  co_await services.lookups.run([&] { memory = services.backend.measure_memory(); });
  const backend::MemoryBound nearest = node::nearest_bound(memory, services.capacity.memory_mb * kMiB);
  Figures figures{nearest.capacity, nearest.available, memory.held_by_sandboxes};
  ::getloadavg(&figures.load, 1);
  using enum node::State;
  for (const node::State state : {creating, running, paused, stopping}) figures.sandboxes[state] = 0;
  for (const auto& [id, sandbox] : parts.node.live()) ++figures.sandboxes[sandbox->state()];
  if (services.admission.has_waiters()) figures.hindrance = services.admission.hindrance();
  co_return figures;
}

boost::json::object object_of_figures(const Parts& parts, const Figures& figures) {
  const node::Services& services = parts.services;
  const node::Tally::Totals& totals = services.tally.totals();
  boost::json::object sandboxes;
  for (const auto& [state, count] : figures.sandboxes) sandboxes[name_of(state)] = count;
  uint64_t failed_starts = 0;
  for (const auto& [code, count] : totals.failed_starts) failed_starts += count;
  boost::json::object stages;
  for (const char* const name : node::kStageNames)
    stages.emplace(name, totals.stage_seconds.at(stages.size()));
  boost::json::object ends;
  for (const uint64_t count : totals.ends)
    ends.emplace(name_of(static_cast<node::EndReason>(ends.size())), count);
  boost::json::object failures;
  for (const Fault fault : {Fault::platform, Fault::request, Fault::sandbox})
    failures[name_of(fault)] = services.telemetry.failures(fault);
  const cache::Counters* const cache = services.backend.cache_counters();
  return {
      {"host", as_text(boost::asio::ip::host_name())},
      {"version", DSEC_VERSION},
      {"started_at", services.telemetry.started_at},
      {"cores", services.cores},
      {"memory_bytes", figures.memory_bytes},
      {"available_bytes", figures.available_bytes},
      {"sandbox_memory_bytes", figures.sandbox_memory_bytes},
      {"load", figures.load},
      {"sandboxes", sandboxes},
      {"queued", services.admission.waiters()},
      {"hindrance", figures.hindrance.empty() ? nullptr : as_text(figures.hindrance)},
      {"starts", totals.starts},
      {"failed_starts", failed_starts},
      {"start_seconds", stages},
      {"ends", ends},
      {"requests", services.telemetry.requests()},
      {"failures", failures},
      {"fetched_bytes",
       cache == nullptr ? 0 : cache->on_demand_bytes + cache->read_ahead_bytes + cache->prefetched_bytes}};
}

}  // namespace dsec::api
