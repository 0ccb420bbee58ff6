// The part of Node that gives sandboxes their network rules.

#include <fmt/format.h>

#include "base/text.h"
#include "node/node.h"

namespace dsec::node {
namespace {

using async::Task;

constexpr const char* kNameLabel = "name";

bool is_named(const Record& record, const std::string& name) {
  const auto label = record.spec.labels.find(kNameLabel);
  return record.id == name || (label != record.spec.labels.end() && label->second == name);
}

Task<> restore_link(std::shared_ptr<Sandbox> sandbox) { co_await sandbox->restore_link(); }

}  // namespace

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
    services_.loop.spawn(restore_link(live_.at(id)));
  }
}

std::shared_ptr<Sandbox> Node::find_peer(const std::optional<std::string>& job,
                                         const std::string& name) const {
  if (!job)
    throw Error(Code::invalid_argument,
                "only sandboxes of one job can reach each other, and this one has no job");
  auto found = find_live(Filter{.job = job});
  std::erase_if(found, [&](const auto& sandbox) {
    return sandbox->record().end || !is_named(sandbox->record(), name);
  });
  if (found.size() == 1) return found.front();
  throw Error(
      Code::invalid_argument,
      fmt::format(
          "{} live sandboxes of the job {} have that as their id or as their label 'name', and one must",
          found.size(), quote(*job)));
}

Task<Network> Node::plan_network(const net::Rules& rules, const std::optional<std::string>& job) {
  std::vector<std::shared_ptr<Sandbox>> peers;
  const net::FindSandbox find = [&](const std::string& name) {
    return peers.emplace_back(find_peer(job, name))->record().id;
  };
  Network network{.rules = rules, .is_linked = !rules.empty()};
  for (const net::Grant& grant : net::compile(rules, services_.network, find))
    network.grants.push_back(to_line(grant));
  for (const auto& peer : peers) {
    try {
      co_await peer->change_network(nullptr);
    } catch (const Error& error) {
      throw error.within("a network rule names " + peer->record().id);
    }
  }
  co_return network;
}

Task<SandboxInfo> Node::set_network_rules(const std::string& id, const net::Rules& rules) {
  const auto sandbox = co_await require_live(id);
  const Network network = co_await plan_network(rules, sandbox->record().spec.job);
  co_await sandbox->change_network(&network);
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
  co_await find_ended(id);
  std::optional<std::string> stored;
  co_await services_.lookups.run([&] { stored = services_.records.refusals(id); });
  co_return stored.value_or(kNoRefusals);
}

}  // namespace dsec::node
