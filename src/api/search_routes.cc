#include <array>
#include <boost/json/value_from.hpp>

#include "api/iam_messages.h"
#include "api/messages.h"
#include "api/search.h"
#include "node/search.h"

namespace dsec::api {
namespace {

constexpr size_t kMostSearchBytes = 256;

std::set<node::State> states_named(const std::string& name) {
  using enum node::State;
  node::require_one_of(
      "state", name,
      {"live", "ended", "all", "creating", "running", "paused", "stopping", "stopped", "failed"});
  std::set<node::State> states;
  for (const node::State state : {creating, running, paused, stopping, stopped, failed}) {
    if (name == "all" || name == name_of(state) || name == (state >= stopped ? "ended" : "live"))
      states.insert(state);
  }
  return states;
}

node::Search read_search(const Context& context) {
  using Order = node::Search::Order;
  const std::string order = context.query("order").value_or("newest");
  node::require_one_of("order", order, {"newest", "memory", "cpu"});
  node::Search search{.project = context.caller.project(),
                      .job = context.query("job"),
                      .reason = context.query("reason"),
                      .text = context.query("text").value_or(""),
                      .states = states_named(context.query("state").value_or("live")),
                      .order = order == "cpu"      ? Order::cpu
                               : order == "memory" ? Order::memory
                                                   : Order::newest,
                      .may_read = [&caller = context.caller](const iam::Place& place) {
                        return caller.is_administrator() || caller.may(Right::sandbox_read, place);
                      }};
  node::require_at_most("text", search.text.size(), kMostSearchBytes, "bytes");
  if (search.reason)
    node::require_one_of("reason", *search.reason, {node::kEndReasons.begin(), node::kEndReasons.end()});
  return search;
}

boost::json::object row_of(const node::Summary& summary, const std::string& node) {
  using boost::json::value_from;
  const std::optional<node::End>& end = summary.end;
  return {{"id", summary.id},
          {"state", name_of(summary.state)},
          {"backend", summary.backend},
          {"container_image", summary.container_image},
          {"workspace", value_from(summary.workspace)},
          {"project", iam::shown(summary.project)},
          {"job", value_from(summary.job)},
          {"labels", value_from(summary.labels)},
          {"node", node},
          {"created_at", summary.created_at},
          {"ended_at", end && summary.state != node::State::stopping ? boost::json::value(end->at) : nullptr},
          {"end_reason", end ? as_text(name_of(end->reason)) : nullptr},
          {"end_message", end ? as_text(end->message) : nullptr},
          {"memory_bytes", value_from(summary.memory_bytes)},
          {"cpu_cores", value_from(summary.cpu_cores)}};
}

async::Task<> search_sandboxes(Context& context) {
  node::Search search = read_search(context);
  const int64_t offset = context.number("offset", 0, 0, kMostSearchOffset);
  search.most = offset + context.number("limit", kUsualSearchRows, 1, kMostSearchRows);
  const std::string& here = context.services.records.node_id();
  if (context.query("node").value_or(here) != here) search.states.clear();
  const node::Found found =
      co_await node::search(context.node, context.services, search, context.exchange.hangup());
  boost::json::object object{{"matches", found.matches}, {"unanswered_nodes", 0}};
  boost::json::array& rows = object["sandboxes"].emplace_array();
  // A gateway passes over the first of all its nodes.
  for (size_t index = context.errand != nullptr ? 0 : offset; index < found.first.size(); ++index)
    rows.push_back(row_of(found.first[index], here));
  co_await send_object(context, 200, object);
}

constexpr std::array kSearchRoutes{
    Route{"GET", "v1/search", "text state job reason node order limit offset", search_sandboxes,
          in_project(Right::sandbox_read)},
};

}  // namespace

std::span<const Route> search_routes() { return kSearchRoutes; }

}  // namespace dsec::api
