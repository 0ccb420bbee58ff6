#include "api/wishes.h"

#include <boost/json/serialize.hpp>

#include "codec/json.h"
#include "net/grant.h"

namespace dsec::api {

cluster::Wish wish_for(const std::string& project, const node::SandboxSpec& spec) {
  return {.project = project,
          .backend = spec.backend,
          .needs_gpu = spec.gpu.has_value(),
          .memory_mb = spec.computer ? spec.computer->memory_mb.value_or(0) : 0,
          .labels = spec.node_labels,
          .images = cluster::marks_of_images(spec.container_image, spec.workspace)};
}

bool names_a_sandbox(const node::SandboxSpec& spec) {
  return spec.job && net::first_sandbox_named(spec.network_rules);
}

async::Task<std::optional<std::string>> find_node_of_named(async::Loop& loop, cluster::Watcher& watcher,
                                                           const std::string& project,
                                                           const node::SandboxSpec& spec) {
  co_await watcher.refresh();
  const boost::json::object message{{"project", project},
                                    {"job", spec.job.value()},
                                    {"name", net::first_sandbox_named(spec.network_rules).value()}};
  const cluster::Question question{.target = "/link/named", .body = boost::json::serialize(message)};
  std::vector<std::shared_ptr<cluster::Link>> links;
  for (const auto& peer : watcher.peers()) {
    if (!peer->is_lost && peer->is_known_to_hold(project, spec.job)) links.push_back(peer->link);
  }
  const std::vector<cluster::Outcome> outcomes = co_await cluster::ask_all(loop, links, question);
  for (const cluster::Outcome& outcome : outcomes) {
    if (!outcome.failure && codec::field_or(outcome.answer.object(), "is_here", false))
      co_return outcome.link->node();
  }
  for (const cluster::Outcome& outcome : outcomes) {
    if (outcome.failure) throw Error(*outcome.failure);
  }
  co_return std::nullopt;
}

}  // namespace dsec::api
