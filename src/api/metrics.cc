// The part of figures.h that is for Prometheus.

#include <boost/json/serialize.hpp>

#include "api/figures.h"
#include "api/messages.h"
#include "cache/ledger.h"
#include "fncall/service.h"
#include "rollout/service.h"

namespace dsec::api {
namespace {

using telemetry::Readings;

constexpr size_t kMostJobSeries = 200;  // Jobs are named by users, and each series costs Prometheus memory.

void read_host(Readings& readings, const node::Services& services, const Figures& figures) {
  readings.add("dsec_cores", "The host's cores.", services.cores);
  readings.add("dsec_load", "The host's load average over a minute.", figures.load);
  readings.add("dsec_memory_bytes", "The nearest bound on memory.", figures.memory_bytes);
  readings.add("dsec_available_memory_bytes", "What is left under that bound.", figures.available_bytes);
  readings.add("dsec_sandbox_memory_bytes", "What their commands hold, with no cached files.",
               figures.sandbox_memory_bytes);
}

void read_sandboxes(Readings& readings, const node::Services& services, const Figures& figures) {
  for (const auto& [state, count] : figures.sandboxes)
    readings.add("dsec_sandboxes", "Live sandboxes.", count, {{"state", std::string(name_of(state))}});
  readings.add("dsec_queued_sandboxes", "Those that wait for admission.", services.admission.waiters());
  readings.add("dsec_admission_hindered", "1 while they wait for memory or for the CPU.",
               !figures.hindrance.empty());
  const node::Tally::Totals& totals = services.tally.totals();
  readings.add("dsec_starts_total", "Sandboxes that have started.", totals.starts);
  for (const auto& [code, count] : totals.failed_starts) {
    readings.add("dsec_failed_starts_total", "Starts that failed or were given up.", count,
                 {{"code", std::string(name_of(code))}});
  }
  for (size_t reason = 0; reason < totals.ends.size(); ++reason) {
    readings.add("dsec_ends_total", "Sandboxes that ran and have ended.", totals.ends.at(reason),
                 {{"reason", std::string(name_of(static_cast<node::EndReason>(reason)))}});
  }
}

void read_jobs(Readings& readings, const iam::Ledger& ledger) {
  const auto counts = iam::sandboxes_by_job(ledger.accounts());
  std::vector<std::pair<iam::JobOfProject, int64_t>> largest(counts.begin(), counts.end());
  std::ranges::stable_sort(largest, std::greater(), [](const auto& each) { return each.second; });
  largest.resize(std::min(largest.size(), kMostJobSeries));
  // Prometheus has a label "job" of its own.
  for (const auto& [job, count] : largest) {
    readings.add("dsec_job_sandboxes", "Sandboxes of the largest jobs.", count,
                 {{"project", iam::shown(job.first)}, {"dsec_job", job.second.value_or("")}});
  }
}

void read_cache(Readings& readings, const cache::Counters& cache) {
  readings.add("dsec_cache_bytes", "What the chunk cache holds.", cache.stored_bytes.load());
  readings.add("dsec_cache_limit_bytes", "The most that it may.", cache.limit_bytes.load());
  for (const auto& [cause, bytes] :
       {std::pair{"on_demand", &cache.on_demand_bytes}, std::pair{"read_ahead", &cache.read_ahead_bytes},
        std::pair{"prefetch", &cache.prefetched_bytes}})
    readings.add("dsec_fetched_bytes_total", "Read from the shared store.", bytes->load(),
                 {{"cause", cause}});
  readings.add("dsec_evicted_bytes_total", "Dropped from the cache.", cache.evicted_bytes.load());
  readings.add("dsec_failed_fetches_total", "Reads of the shared store that failed.", cache.failures.load());
}

void read_fncall(Readings& readings, const fncall::Service& fncall) {
  const fncall::Counts& counts = fncall.counts();
  for (const auto& [outcome, count] :
       {std::pair{"completed", counts.completed}, std::pair{"late", counts.late},
        std::pair{"abandoned", counts.abandoned}, std::pair{"failed", counts.failed}})
    readings.add("dsec_fncalls_total", "FnCalls that are over.", count, {{"outcome", outcome}});
  readings.add("dsec_fncall_running", "Programs of FnCalls that run.", counts.running);
  readings.add("dsec_fncall_queued", "Those that wait for a core.", fncall.queued());
}

}  // namespace

std::string to_metrics(const Parts& parts, const Figures& figures) {
  node::Services& services = parts.services;
  Readings readings = services.telemetry.read();
  read_host(readings, services, figures);
  read_sandboxes(readings, services, figures);
  read_jobs(readings, services.iam.ledger());
  if (const cache::Counters* const cache = services.backend.cache_counters()) read_cache(readings, *cache);
  read_fncall(readings, parts.fncall);
  readings.add("dsec_unfinished_rollouts", "Rollouts that have no result yet.", parts.rollouts.unfinished());
  return std::move(readings).to_text({{"node", services.records.node_id()}});
}

std::string to_targets(const http::Exchange& exchange, const std::vector<std::string>& nodes) {
  const std::string host = exchange.header("Host");
  if (host.empty()) throw Error(Code::invalid_argument, "the request lacks the header Host");
  boost::json::array groups;
  for (const std::string& node : nodes) {
    boost::json::object& group = groups.emplace_back(nullptr).emplace_object();
    group["targets"].emplace_array().push_back(as_text(host));
    group["labels"] = boost::json::object{{"__param_node", node}, {"instance", node}};
  }
  return boost::json::serialize(groups);
}

}  // namespace dsec::api
