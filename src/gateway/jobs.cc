#include "gateway/jobs.h"

#include "api/body.h"
#include "gateway/bindings.h"
#include "gateway/gatherings.h"
#include "gateway/relay.h"

namespace dsec::gateway {
namespace {

using async::Task;
using cluster::Peer;

constexpr int kMostBindings = 4;

Task<> ask_to_resign(std::shared_ptr<cluster::Link> link, boost::json::object message) try {
  co_await cluster::tell(std::move(link), "resign", message);
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the job's next call asks again.
}

// By the nodes' reports, so that a job that runs needs no home. One that was lost may be back beside a later
// one.
std::shared_ptr<Peer> find_lead(Visit& visit, const std::string& digest) {
  cluster::Peers all;
  for (const auto& peer : visit.hub.watcher.peers()) {
    if (!peer->is_lost && peer->report.jobs.contains(digest)) all.push_back(peer);
  }
  if (all.empty()) return nullptr;
  std::shared_ptr<Peer> lead =
      std::ranges::max(all, {}, [&](const auto& peer) { return peer->report.jobs.at(digest); });
  std::erase(all, lead);
  for (const auto& peer : all) {
    const boost::json::object message{{"project", visit.caller.project()},
                                      {"job", visit.subject()},
                                      {"since", lead->report.jobs.at(digest)}};
    visit.hub.loop.spawn(ask_to_resign(peer->link, message));
  }
  return lead;
}

bool changes_sandboxes(const Visit& visit) {
  return visit.is("POST", "v1/jobs/*/pause") || visit.is("POST", "v1/jobs/*/resume") ||
         visit.is("POST", "v1/jobs/*/stop");
}

Task<std::optional<cluster::Answer>> give_to(Visit& visit, const Peer& lead) {
  if (!changes_sandboxes(visit)) co_return co_await relay(visit, lead);
  const cluster::Answer answer = co_await cluster::ask(lead.link, visit.question);
  if (!answer.refusal.empty()) co_return answer;
  co_await change_rest_of_job(visit, lead, answer);
  co_return std::nullopt;
}

}  // namespace

Task<> serve_job(Visit& visit) {
  Hub& hub = visit.hub;
  const std::string digest = cluster::digest_of_job(visit.caller.project(), visit.subject());
  co_await visit.read_body(api::kMostJsonBytes);
  Binder binder(hub, digest);
  for (int attempt = 1;; ++attempt) {
    std::shared_ptr<Peer> lead = attempt == 1 ? find_lead(visit, digest) : nullptr;
    if (!lead) {
      const std::shared_ptr<Peer> proposed = co_await hub.node_for_project(visit.caller.project());
      co_await binder.bind(proposed->member.id, true);
      binder.sign(visit.question.errand);
      lead = hub.watcher.find(binder.binding().birth);
      if (!lead) throw Error(Code::unavailable, "the node that leads the job has left the cluster");
    }
    const std::optional<cluster::Answer> refusal = co_await give_to(visit, *lead);
    if (!refusal) co_return;
    if (attempt == kMostBindings) refusal->require_success();
    binder.give_back(refusal->refusal);
    visit.question.errand = hub.errand();
  }
}

}  // namespace dsec::gateway
