#include "gateway/monitoring.h"

#include <boost/json/serialize.hpp>

#include "api/figures.h"
#include "api/mismatch.h"
#include "api/search.h"
#include "base/text.h"
#include "codec/json.h"
#include "gateway/parts.h"
#include "gateway/relay.h"

namespace dsec::gateway {
namespace {

namespace json = boost::json;
using async::Task;

constexpr std::chrono::seconds kStatusPatience(3);

// From all that answer in time. With none it throws what is wrong with the call, if any has said.
Task<std::vector<Part>> gather_willing(Visit& visit, async::Duration patience = cluster::kUsualPatience) {
  std::vector<std::shared_ptr<cluster::Link>> links;
  for (const auto& peer : visit.hub.watcher.peers()) {
    if (peer->is_heard) links.push_back(peer->link);
  }
  cluster::Question question = visit.question;
  question.patience = patience;
  question.cancellation = nullptr;
  const std::vector<cluster::Outcome> outcomes = co_await cluster::ask_all(visit.hub.loop, links, question);
  std::vector<Part> parts;
  Error failure(Code::unavailable, "no node of the cluster answers");
  for (const cluster::Outcome& outcome : outcomes) {
    if (!outcome.failure) parts.push_back({outcome.link->node(), outcome.answer.object()});
    if (outcome.failure && outcome.failure->code() != Code::unavailable) failure = *outcome.failure;
  }
  if (parts.empty()) throw Error(failure);
  co_return parts;
}

json::array page_of(const Visit& visit, json::array& rows) {
  const std::string order = visit.query("order").value_or("newest");
  const auto figure = [](const json::value& row, std::string_view name, bool counts) {
    return counts ? codec::field_or<double>(row.as_object(), name, -1) : 0;
  };
  std::vector<std::tuple<double, double, double, std::string_view, json::value*>> ranks;
  for (json::value& row : rows) {
    if (visit.hub.has_moved_from(row.at("node").as_string(), row.at("id").as_string())) continue;
    ranks.emplace_back(figure(row, "cpu_cores", order == "cpu"),
                       figure(row, "memory_bytes", order != "newest"), figure(row, "created_at", true),
                       row.at("id").as_string(), &row);
  }
  std::ranges::sort(ranks, std::greater());
  const size_t offset = visit.number("offset", 0);
  const size_t end = std::min(ranks.size(), offset + visit.number("limit", api::kUsualSearchRows));
  json::array page;
  for (size_t index = offset; index < end; ++index)
    page.push_back(std::move(*std::get<json::value*>(ranks[index])));
  return page;
}

}  // namespace

void require_watcher(Visit& visit, std::string_view known_query) {
  visit.caller.require(iam::Right::node_read, {});
  api::require_known_query(visit.request(), known_query);
}

Task<> gather_status(Visit& visit) {
  require_watcher(visit, "");
  std::vector<Part> parts;
  try {
    parts = co_await gather_willing(visit, kStatusPatience);
  } catch (const Error& error) {
    if (error.fault() != Fault::platform) throw;
  }
  std::map<std::string, json::value> figures;
  for (const Part& part : parts) figures[part.node] = part.object.at("nodes").at(0).at("figures");
  json::object object{{"at", unix_now()}};
  json::array& nodes = object["nodes"].emplace_array();
  for (const auto& peer : visit.hub.watcher.peers())
    nodes.push_back(
        {{"id", peer->member.id}, {"state", peer->state()}, {"figures", figures[peer->member.id]}});
  co_await visit.reply.json(200, json::serialize(object));
}

Task<> gather_search(Visit& visit) {
  async::Turnstile::Place turn = co_await visit.hub.searches.enter();
  std::vector<Part> parts = co_await gather_willing(visit);
  uint64_t matches = 0;
  for (const Part& part : parts) matches += part.object.at("matches").to_number<uint64_t>();
  const size_t nodes = std::max(visit.hub.watcher.peers().size(), parts.size());
  json::array rows = joined(parts, "sandboxes");
  json::object object{{"matches", matches}, {"unanswered_nodes", nodes - parts.size()}};
  object["sandboxes"] = page_of(visit, rows);
  turn.reset();  // Its client may be slow to read.
  co_await visit.reply.json(200, json::serialize(object));
}

Task<> gather_image_cache(Visit& visit) {
  std::vector<Part> parts = co_await gather_willing(visit);
  std::ranges::sort(parts, {}, &Part::node);
  co_await send_list(visit, "nodes", joined(parts, "nodes"));
}

Task<> tell_metrics(Visit& visit) {
  require_watcher(visit, "node");
  if (const std::optional<std::string> node = visit.query("node")) {
    const std::shared_ptr<cluster::Peer> peer = visit.hub.watcher.find(*node);
    if (!peer) throw Error(Code::not_found, "the cluster has no node " + quote(*node));
    co_return co_await relay_finally(visit, peer);
  }
  telemetry::Readings readings = visit.hub.telemetry.read();
  std::map<std::string, size_t> nodes{{"ready", 0}, {"draining", 0}, {"unreachable", 0}, {"lost", 0}};
  for (const auto& peer : visit.hub.watcher.peers()) ++nodes[peer->state()];
  for (const auto& [state, count] : nodes)
    readings.add("dsec_gateway_nodes", "The nodes, as this gateway sees them.", count, {{"state", state}});
  readings.add("dsec_gateway_has_etcd", "1 while its copy of etcd is current.",
               visit.hub.roster.is_current());
  const std::string text = std::move(readings).to_text({});
  co_await visit.reply.bytes(telemetry::kMetricsType, text);
}

Task<> tell_targets(Visit& visit) {
  require_watcher(visit, "");
  std::vector<std::string> nodes;
  for (const auto& peer : visit.hub.watcher.peers()) nodes.push_back(peer->member.id);
  return visit.reply.json(200, api::to_targets(visit.exchange, nodes));
}

}  // namespace dsec::gateway
