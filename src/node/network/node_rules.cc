// The part of Node that gives sandboxes their network rules.

#include <fmt/format.h>

#include "base/text.h"
#include "node/node.h"

namespace dsec::node {
namespace {

using async::Task;

constexpr const char* kNameLabel = "name";
constexpr const char* kOnlyOnOneNode =
    ", on this node; sandboxes reach each other only within one, which node_labels={\"node\": ID} chooses";

bool is_named(const Record& record, const std::string& name) {
  const auto label = record.spec.labels.find(kNameLabel);
  return record.id == name || (label != record.spec.labels.end() && net::normal_name(label->second) == name);
}

// By their names in the rules.
std::map<std::string, std::string> peer_ids_in(const Network& network, bool with_denied) {
  std::map<std::string, std::string> ids;
  for (const std::string& line : network.grants) {
    const net::Grant grant = net::parse_grant(line);
    if (grant.kind == net::Grant::Kind::sandbox && (grant.allows || with_denied))
      ids[grant.subject] = grant.place;
  }
  return ids;
}

Task<> restore_link(std::shared_ptr<Sandbox> sandbox) { co_await sandbox->restore_link(); }

}  // namespace

bool Network::names_a_sandbox() const { return !peer_ids_in(*this, false).empty(); }

void Node::take_links_over() {
  std::vector<std::string> ids;
  for (const auto& [id, sandbox] : live_) {
    if (sandbox->record().network.is_linked) ids.push_back(id);
  }
  const std::set<std::string> linked = services_.gateway.take_over(ids, [this] {
    for (const auto& [id, sandbox] : live_) {
      if (!sandbox->record().network.is_linked) continue;
      sandbox->link.note_loss();
      services_.loop.spawn(restore_link(sandbox));
    }
  });
  // Even a link that stands may lack the last rules that were stored.
  for (const std::string& id : ids) {
    live_.at(id)->link.take_over(linked.contains(id));
    introduce_peers(live_.at(id));
    services_.loop.spawn(restore_link(live_.at(id)));
  }
}

void Node::introduce_peers(const std::shared_ptr<Sandbox>& sandbox) const {
  sandbox->peers.clear();
  for (const auto& [name, id] : peer_ids_in(sandbox->record().network, false)) {
    const auto peer = find_live(id);
    if (!peer) continue;
    sandbox->peers[id] = peer;
    std::erase_if(peer->users, [](const auto& user) { return user.second.expired(); });
    peer->users[sandbox->record().id] = sandbox;
  }
}

bool Node::has_named(const std::string& project, const std::string& job, const std::string& name) const {
  return std::ranges::any_of(find_live(Filter{.project = project, .job = job}), [&](const auto& sandbox) {
    return !sandbox->record().end && is_named(sandbox->record(), name);
  });
}

std::string Node::find_peer(const Record& asker, const std::string& name, const Reach& reach) const {
  const std::optional<std::string>& job = asker.spec.job;
  if (!job)
    throw Error(Code::invalid_argument,
                "only sandboxes of one job can reach each other, and this one has no job");
  auto found = find_live(Filter{.project = asker.owner.project, .job = job});
  std::erase_if(found, [&](const auto& sandbox) {
    const Record& other = sandbox->record();
    const bool is_open = other.rollout == reach.rollout || (other.rollout.empty() && !reach.is_only_that);
    return other.end || other.is_worker || !is_open || !is_named(other, name);
  });
  if (found.size() == 1) return found.front()->record().id;
  // A peer's end must not stand in the way of tighter rules.
  if (const auto ids = peer_ids_in(asker.network, true); ids.contains(name)) return ids.at(name);
  throw Error(Code::invalid_argument,
              fmt::format("{} live sandbox of the job {} has that as its id or as its label 'name'{}",
                          found.empty() ? "no" : "more than one", quote(*job),
                          found.empty() && services_.is_in_cluster ? kOnlyOnOneNode : ""));
}

Task<Network> Node::plan_network(const net::Rules& rules, const Record& record, const Reach& reach) {
  const net::FindSandbox find = [&](const std::string& name) { return find_peer(record, name, reach); };
  Network network{.rules = rules, .is_linked = !rules.empty()};
  for (const net::Grant& grant : net::compile(rules, services_.network, find))
    network.grants.push_back(to_line(grant));
  const auto ids = peer_ids_in(network, false);
  for (const auto& named : ids) {
    const auto peer = find_live(named.second);
    try {
      if (peer) co_await peer->change_network(nullptr);
    } catch (const Error& error) {
      if (!peer->record().end) throw error.within("a network rule names " + named.second);
    }
  }
  co_return network;
}

Task<SandboxInfo> Node::set_network_rules(const std::string& id, const net::Rules& rules, bool is_by_worker) {
  const auto sandbox = co_await require_live(id);
  const Reach reach{sandbox->record().rollout, is_by_worker};
  const Network network = co_await plan_network(rules, sandbox->record(), reach);
  co_await sandbox->change_network(&network);
  introduce_peers(sandbox);
  co_return describe(*sandbox);
}

Task<std::string> Node::network_refusals(const std::string& id) {
  if (const auto sandbox = find_live(id)) {
    try {
      if (!sandbox->record().end) co_return co_await sandbox->link.refusals();
    } catch (const Error&) {
      if (!sandbox->record().end) throw;
    }
    co_await sandbox->wait_until_gone();
  }
  Evidence stored = co_await find_evidence(id);
  co_return std::move(stored.refusals);
}

}  // namespace dsec::node
