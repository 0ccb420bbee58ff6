#include "gateway/overview.h"

#include <boost/json/serialize.hpp>
#include <boost/json/value_from.hpp>
#include <cmath>

#include "codec/json.h"
#include "gateway/monitoring.h"

namespace dsec::gateway {
namespace {

namespace json = boost::json;
using async::Task;

constexpr double kForewarning = 0.1;  // So much below the threshold, since a machine takes minutes to come.

Task<> look_afresh(Visit& visit) {
  require_watcher(visit, "");
  co_await visit.hub.watcher.refresh();
}

json::array jobs_on(const cluster::Peer& peer) {
  json::array jobs;
  for (const auto& [job, count] : iam::sandboxes_by_job(peer.report.accounts)) {
    jobs.push_back(
        {{"project", iam::shown(job.first)}, {"job", json::value_from(job.second)}, {"sandboxes", count}});
  }
  return jobs;
}

json::object describe_node(const cluster::Peer& peer) {
  const cluster::Member& member = peer.member;
  return {{"id", member.id},
          {"address", member.place()},
          {"pool", member.pool},
          {"state", peer.state()},
          {"version", member.version},
          {"labels", json::value_from(member.labels)},
          {"projects", json::value_from(member.projects)},
          {"backends", json::value_from(member.backends)},
          {"gpus", member.gpus},
          {"cores", member.cores},
          {"memory_mb", member.memory_mb},
          {"capacity", member.capacity},
          {"sandboxes", peer.sandboxes()},
          {"use", peer.use()},
          {"start_seconds", peer.report.start_seconds},
          {"jobs", jobs_on(peer)}};
}

struct PoolUse {
  double nodes = 0;
  double used = 0;  // In nodes.

  double share() const { return nodes > 0 ? used / nodes : 0; }
};

}  // namespace

Task<> list_nodes(Visit& visit) {
  co_await look_afresh(visit);
  json::object object{{"gateways", std::max<size_t>(visit.hub.roster.gateways(), 1)},
                      {"etcd", visit.hub.roster.is_current()}};
  json::array& nodes = object["nodes"].emplace_array();
  for (const auto& peer : visit.hub.watcher.peers()) nodes.push_back(describe_node(*peer));
  co_await visit.reply.json(200, json::serialize(object));
}

Task<> report_use(Visit& visit) {
  co_await look_afresh(visit);
  PoolUse main;
  PoolUse burst;
  double held_in_burst = 0;  // An idle host's own memory is no reason to keep it.
  for (const auto& peer : visit.hub.watcher.peers()) {
    if (!peer->takes_work()) continue;
    PoolUse& pool = peer->member.is_in_burst_pool() ? burst : main;
    ++pool.nodes;
    pool.used += peer->use();
    if (&pool == &burst && peer->sandboxes() > 0) held_in_burst += peer->use();
  }
  const double threshold = static_cast<double>(visit.hub.settings.burst_above) / 100;
  const double excess = std::max(main.used - threshold * main.nodes, 0.0);
  const double in_reserve = main.nodes > 0 && main.share() > threshold - kForewarning ? 1 : 0;
  const double wanted = std::ceil((held_in_burst + excess) / std::max(threshold, kForewarning)) + in_reserve;
  const json::object object{{"main", main.share()},
                            {"burst", burst.share()},
                            {"burst_nodes", std::llround(burst.nodes)},
                            {"burst_nodes_wanted", std::llround(wanted)}};
  co_await visit.reply.json(200, json::serialize(object));
}

}  // namespace dsec::gateway
