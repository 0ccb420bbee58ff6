#include "gateway/routing.h"

#include "api/body.h"
#include "base/on_exit.h"
#include "base/text.h"
#include "fncall/spec.h"
#include "gateway/burst.h"
#include "gateway/creations.h"
#include "gateway/gatherings.h"
#include "gateway/jobs.h"
#include "gateway/monitoring.h"
#include "gateway/overview.h"
#include "gateway/relay.h"

namespace dsec::gateway {
namespace {

using async::Task;
using cluster::Peer;

constexpr int kMostForwardings = 3;
constexpr std::chrono::seconds kUploadsPatience(30);
constexpr std::chrono::milliseconds kBetweenKnocks(200);

// A node that has just died is still heard until its next poll. True if another should have the call, which
// `is_repeatable` if it changes nothing.
Task<bool> try_on(Visit& visit, std::shared_ptr<Peer> peer, bool is_repeatable) {
  try {
    co_await relay_finally(visit, std::move(peer));
    co_return false;
  } catch (const cluster::LinkFailure& failure) {
    if (visit.exchange.has_begun_response() || visit.exchange.hangup().is_requested() ||
        (failure.was_sent && (!is_repeatable || visit.has_spent_body)))
      throw;
  }
  co_await visit.hub.watcher.refresh();
  co_return true;
}

Task<> to_any_node(Visit& visit) {
  std::shared_ptr<Peer> peer = co_await visit.hub.any_node();
  const bool has_failed = co_await try_on(visit, peer, visit.request().method == "GET");
  if (!has_failed) co_return;
  peer = co_await visit.hub.any_node();
  co_await relay_finally(visit, peer);
}

// A node holds forks against a quota by what it was last told of the others.
Task<> update_quotas_for(Visit& visit) {
  if (!visit.hub.quotas.binds(visit.caller.as_owner())) co_return;
  co_await visit.hub.watcher.refresh();
  co_await visit.hub.watcher.refresh();
}

Task<> to_node_of(Visit& visit, const std::string& id) {
  cluster::Roster& roster = visit.hub.roster;
  for (int attempt = 1;; ++attempt) {
    const std::shared_ptr<Peer> peer = visit.hub.watcher.find(roster.node_of(id));
    if (!peer) co_return co_await to_any_node(visit);
    std::optional<cluster::Answer> refusal;
    try {
      if (peer->member.is_in_burst_pool()) {
        if (visit.is("POST", "v1/sandboxes/*/pack")) co_return co_await pack_in_burst_pool(visit, *peer);
        if (visit.is("POST", "v1/sandboxes/*/verify")) co_await provide_tests(visit, *peer);
      }
      refusal = co_await relay(visit, *peer);
    } catch (const cluster::LinkFailure& failure) {
      if (failure.was_sent) visit.outcome = Visit::Outcome::cut_off;
      throw absence_of(*peer, "sandbox " + quote(id), failure);
    }
    if (!refusal) co_return;
    if (refusal->refusal == cluster::kIsAnother && peer->is_lost)
      throw absence_of(*peer, "sandbox " + quote(id), async::client_hung_up());
    const std::string key = cluster::kMovedKeys + id;
    if (refusal->refusal == cluster::kHasMoved && roster.is_current()) co_await roster.catch_up_with(key);
    if (roster.node_of(id) == peer->member.id || attempt == kMostForwardings) refusal->require_success();
  }
}

Task<> to_sandbox(Visit& visit) {
  if (visit.is("POST", "v1/sandboxes/*/fork")) co_await update_quotas_for(visit);
  co_await to_node_of(visit, visit.subject());
}

Task<> to_aimed_node(Visit& visit) {
  visit.caller.require(visit.request().method == "GET" ? iam::Right::node_read : iam::Right::node_manage, {});
  const std::shared_ptr<Peer> peer = visit.hub.watcher.find(visit.aimed_at);
  if (!peer) throw Error(Code::not_found, "the cluster has no node " + quote(visit.aimed_at));
  co_await relay_finally(visit, peer);
}

// Its body is read only where that could change the choice.
Task<> run_call(Visit& visit) {
  const cluster::Peers& peers = visit.hub.watcher.peers();
  const auto with_gpus = std::ranges::count_if(peers, [](const auto& peer) { return peer->member.gpus > 0; });
  cluster::Wish wish{.project = visit.caller.project()};
  if (with_gpus > 0 && with_gpus < std::ssize(peers) && visit.request().path[0] == "v1") {
    co_await visit.read_body(fncall::kMostRequestBytes);
    wish.needs_gpu = !visit.field_in_body("gpu").is_null();
  }
  std::shared_ptr<Peer> peer = co_await visit.hub.node_for(wish);
  const bool has_failed = co_await try_on(visit, peer, true);  // It has no network, and leaves nothing.
  if (!has_failed) co_return;
  peer = co_await visit.hub.node_for(wish);
  co_await relay_finally(visit, peer);
}

// One node counts all that a project with a quota stores, so that two writes can't both take the last room.
Task<> write_images(Visit& visit) {
  Hub& hub = visit.hub;
  const std::string& project = visit.caller.project();
  const cluster::Wish wish{.project = project};
  std::shared_ptr<Peer> peer;
  if (hub.directory.quota_of(visit.caller.as_owner())[iam::kStoredBytes] != iam::kUnlimited) {
    const std::vector<Peer*> peers = cluster::Placement::survey(hub.watcher.peers(), wish, false).peers;
    const auto rank = [&](const Peer* each) {
      return cluster::stable_hash(std::string(iam::top_of(project)) + each->member.id);
    };
    if (!peers.empty()) peer = hub.watcher.find(std::ranges::max(peers, {}, rank)->member.id);
  }
  if (!peer && visit.is("POST", "v1/builds")) peer = co_await hub.node_for(wish);  // It runs commands.
  if (!peer) peer = co_await hub.node_for_project(project);
  co_await relay_finally(visit, peer);
}

// The client's next call may come through here at once, and must find the change made.
Task<> manage(Visit& visit) {
  co_await visit.read_body(api::kMostJsonBytes);
  const bool is_about_node = visit.request().path[1] == "nodes" && visit.request().path.size() > 2;
  std::shared_ptr<Peer> peer = is_about_node ? visit.hub.watcher.find(visit.subject()) : nullptr;
  if (is_about_node && visit.subject() == "-" && visit.caller.may(iam::Right::node_manage, {}))
    throw Error(Code::invalid_argument,
                "the node \"-\" is one that is asked directly; give a gateway a node's id");
  if (!peer || !peer->is_heard) peer = co_await visit.hub.any_node();
  const cluster::Answer answer = co_await cluster::ask(peer->link, visit.question);
  try {
    const std::string key =
        is_about_node ? cluster::kDrainingKeys + visit.subject() : cluster::kRecordsVersionKey;
    if (answer.is_success()) co_await visit.hub.roster.catch_up_with(key);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the change has been made all the same.
  }
  co_await visit.answer_with(answer);
}

struct Way {
  std::string_view method;
  std::string_view pattern;
  Task<> (*go)(Visit&);
  bool changes_images = false;
};

constexpr std::array kWays{
    Way{"POST", "v1/sandboxes", create_sandbox},
    Way{"GET", "v1/sandboxes", list_sandboxes},
    Way{"POST", "v1/sandboxes/*/pack", to_sandbox, true},
    Way{"POST", "v1/fncall", run_call},
    Way{"POST", "v1/fncall/batch", run_call},
    Way{"POST", "run_code", run_call},
    Way{"GET", "v1/jobs", list_jobs},
    Way{"POST", "v1/images", write_images, true},
    Way{"DELETE", "v1/images/*", write_images, true},
    Way{"POST", "v1/images/*/names", write_images, true},
    Way{"POST", "v1/pulls", write_images, true},
    Way{"POST", "v1/builds", write_images, true},
    Way{"POST", "v1/burst/fill", to_any_node, true},
    Way{"DELETE", "v1/projects/*", manage, true},
    Way{"GET", "v1/projects/*/usage", report_usage},
    Way{"GET", "v1/projects/*/history", read_history},
    Way{"GET", "v1/nodes", list_nodes},
    Way{"GET", "v1/use", report_use},
    Way{"GET", "v1/status", gather_status},
    Way{"GET", "v1/search", gather_search},
    Way{"GET", "v1/images/*/cache", gather_image_cache},
    Way{"GET", "metrics", tell_metrics},
    Way{"GET", "metrics/targets", tell_targets},
};

Way find_way(const Visit& visit) {
  const std::vector<std::string>& path = visit.request().path;
  const std::string_view group = path.size() >= 2 && path[0] == "v1" ? std::string_view(path[1]) : "";
  if (group == "sandboxes" && path.size() > 2 && path.back() != "pack") return {.go = to_sandbox};
  if (!visit.aimed_at.empty() && (group == "cache" || group == "fncall" || group == "gc"))
    return {.go = to_aimed_node};
  for (const Way& way : kWays) {
    if (visit.is(way.method, way.pattern)) return way;
  }
  if (group == "sandboxes" && path.size() > 2) return {.go = to_sandbox};
  // Who has no right in a job is refused by any node, and makes no binding.
  if (group == "jobs" && path.size() > 2 &&
      !visit.caller.rights_at({visit.caller.project(), path[2]}).empty())
    return {.go = serve_job};
  const bool is_management =
      group == "projects" || group == "tokens" || group == "shares" || group == "nodes";
  return {.go = is_management && visit.request().method != "GET" ? manage : to_any_node};
}

// A node refuses the same, and puts that into the history.
bool can_work_in_project(Visit& visit) try {
  if (const std::string& project = visit.request().project; !project.empty())
    visit.caller.work_in(iam::parse_path(project));
  return true;
} catch (const Error&) {
  return false;
}

}  // namespace

Task<> route(Visit& visit) {
  if (visit.request().path.size() == 1 && visit.request().path[0] == "healthz")
    co_return co_await to_node_of(visit, visit.sandbox);
  const bool is_let_in = can_work_in_project(visit);
  const Way way = find_way(visit);
  if (!is_let_in && way.go == to_sandbox) co_return co_await to_node_of(visit, visit.subject());
  if (!is_let_in) co_return co_await to_any_node(visit);
  // Also after a failure, which may have come after the change.
  const OnExit note_change([&] { visit.hub.images_version += way.changes_images ? 1 : 0; });
  // A body that is still to come may be one that its client can't send again, so that waits here.
  for (const async::Clock::time_point deadline = async::Clock::now() + kUploadsPatience;;) {
    try {
      co_return co_await way.go(visit);
    } catch (const Error& error) {
      if (error.code() != Code::unavailable || !visit.exchange.has_unread_body() || visit.has_spent_body ||
          visit.exchange.hangup().is_requested() || async::Clock::now() > deadline)
        throw;
    }
    co_await async::sleep_for(kBetweenKnocks);
  }
}

}  // namespace dsec::gateway
