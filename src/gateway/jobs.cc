#include "gateway/jobs.h"

#include "api/body.h"
#include "base/text.h"
#include "gateway/bindings.h"
#include "gateway/gatherings.h"
#include "gateway/relay.h"

namespace dsec::gateway {
namespace {

using async::Task;
using cluster::Peer;

constexpr int kMostBindings = 4;

struct Leads {
  std::shared_ptr<Peer> current;
  std::shared_ptr<Peer> lost;
};

Task<> ask_to_resign(std::shared_ptr<cluster::Link> link, boost::json::object message) try {
  co_await cluster::tell(std::move(link), "resign", message);
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the job's next call asks again.
}

// By the nodes' reports, so that a job that runs needs no home. One that was lost may be back beside a later
// one.
Leads find_leads(Visit& visit, const std::string& digest) {
  Leads leads;
  cluster::Peers all;
  for (const auto& peer : visit.hub.watcher.peers()) {
    if (peer->report.jobs.contains(digest)) peer->is_lost ? void(leads.lost = peer) : all.push_back(peer);
  }
  if (all.empty()) return leads;
  leads.current = std::ranges::max(all, {}, [&](const auto& peer) { return peer->report.jobs.at(digest); });
  for (const auto& peer : all) {
    if (peer == leads.current) continue;
    visit.hub.loop.spawn(ask_to_resign(peer->link, {{"project", visit.caller.project()},
                                                    {"job", visit.subject()},
                                                    {"since", leads.current->report.jobs.at(digest)}}));
  }
  return leads;
}

bool changes_sandboxes(const Visit& visit) {
  return visit.is("POST", "v1/jobs/*/pause") || visit.is("POST", "v1/jobs/*/resume") ||
         visit.is("POST", "v1/jobs/*/stop");
}

// To a reader, a job on a new lead would look as if all its rollouts had ended.
bool begins_anew(const Visit& visit) {
  return changes_sandboxes(visit) || visit.is("POST", "v1/jobs/*/rollouts") ||
         (visit.is("GET", "v1/jobs/*/trainer") && visit.query("resume") != "true");
}

Error lead_is_lost(const Visit& visit) {
  return {Code::sandbox_lost,
          "the node that led the job " + quote(visit.subject()) +
              " was lost; its results are safe, so attach again, and submit again what has none"};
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
    const Leads leads = find_leads(visit, digest);
    std::shared_ptr<Peer> lead = leads.current;
    if (!lead) {
      std::string proposed;
      if (!leads.lost || begins_anew(visit)) {
        const std::shared_ptr<Peer> chosen = co_await hub.node_for_project(visit.caller.project());
        proposed = chosen->member.id;
      }
      co_await binder.bind(proposed, begins_anew(visit));
      binder.sign(visit.question.errand);
      lead = hub.watcher.find(binder.binding().birth);
      if (!lead || lead->is_lost) throw lead_is_lost(visit);
    }
    const std::optional<cluster::Answer> refusal = co_await give_to(visit, *lead);
    if (!refusal) co_return;
    const bool is_about_fence =
        refusal->refusal == cluster::kLacksFence || refusal->refusal == cluster::kHasOtherFence;
    if (!is_about_fence || attempt == kMostBindings) refusal->require_success();
    binder.give_back(refusal->refusal);
    visit.question.errand = hub.errand();
  }
}

}  // namespace dsec::gateway
