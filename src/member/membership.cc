#include "member/membership.h"

#include <spdlog/spdlog.h>

#include <boost/json/value_from.hpp>

#include "base/text.h"
#include "codec/json.h"
#include "member/tidying.h"
#include "rollout/service.h"

namespace dsec::member {
namespace {

using async::Task;

constexpr std::chrono::minutes kForgettingPatience(10);

api::Parts with_cluster(api::Parts& parts, api::Cluster* cluster) {
  parts.cluster = cluster;
  return parts;
}

Task<> forget_former_project(node::Node& node, std::string path) try {
  co_await node.forget_project(path);
} catch (const std::exception& error) {
  spdlog::warn("the records of the former project {} are left: {}", quote(path), error.what());
}

}  // namespace

Membership::Membership(Joined joined, cluster::Etcd& etcd, const async::TlsContext& tls, api::Parts& parts)
    : joined_(std::move(joined)),
      etcd_(etcd),
      roster_(parts.services.loop, etcd, joined_.cluster_id, parts.services.iam.directory(),
              [this](iam::Change change) { follow(std::move(change)); }),
      presence_(etcd, roster_, joined_.self, joined_.settings.lost_after),
      links_(parts.services.loop, tls, joined_.most_links),
      common_{joined_.settings, joined_.self, joined_.data_dir, with_cluster(parts, this), roster_,
              presence_,        links_},
      homes_(parts.services.loop, roster_, links_, joined_.self.id, joined_.settings.lost_after),
      burst_store_(common_, joined_.store, joined_.burst_store) {
  parts.services.is_in_cluster = true;
  parts.services.iam.defer_to(records_);
  parts.rollouts.reach(jobs_, joined_.cluster_id);
  common_.loop().spawn(links_.close_idle_ones());
  common_.loop().spawn(keep_etcd_tidy(common_, mover_));
}

Membership::~Membership() { etcd_.stop(); }

// A project may have been removed while this node was lost. What it has of that must not fall to a later one
// of the same path.
void Membership::follow(iam::Change change) {
  iam::Service& iam = common_.parts.services.iam;
  node::Node& node = common_.parts.node;
  std::vector<std::string> paths;
  for (const iam::Record& record : change.put) {
    const auto* const project = std::get_if<iam::Project>(&record);
    if (project == nullptr || project->path.empty()) continue;
    const iam::Project* const known = iam.directory().all<iam::Project>().find(project->path);
    const auto is_older = [&](const auto& sandbox) {
      return sandbox->record().created_at < project->created_at;
    };
    if (known != nullptr
            ? known->id != project->id
            : std::ranges::any_of(node.find_live(node::Filter{.project = project->path}), is_older))
      paths.push_back(project->path);
  }
  for (const std::string& path : paths) {
    spdlog::warn("removing what is left here of the former project {}", quote(path));
    common_.parts.rollouts.drop_jobs_in(path);
    for (const auto& sandbox : node.find_live(node::Filter{.project = path, .with_subprojects = true}))
      sandbox->end(node::EndReason::requested, "its project was removed");
    common_.loop().spawn(forget_former_project(node, path));
  }
  iam.follow(std::move(change));
}

void Membership::begin_stopping() {
  common_.is_stopping.set();
  homes_.stop();
  links_.stop();
}

// One that has been drained and has nothing left is not waited for.
Task<> Membership::step_out() {
  const bool is_done =
      common_.is_draining() && common_.parts.node.live().empty() && common_.parts.rollouts.unfinished() == 0;
  co_await roster_.calls().run([&] { is_done ? presence_.leave() : presence_.step_out(); });
  etcd_.stop();
}

Task<std::optional<iam::Place>> Membership::place_elsewhere(const std::string& sandbox) {
  const cluster::Member* const holder = roster_.find(roster_.node_of(sandbox));
  if (holder == nullptr || holder->id == joined_.self.id) co_return std::nullopt;
  const boost::json::object message{{"id", codec::as_text(sandbox)}};
  const boost::json::object found = co_await cluster::tell(links_.to(*holder), "place", message);
  if (found.empty()) co_return std::nullopt;
  const iam::Place place{codec::field_or<std::string>(found, "project", {}),
                         codec::field_or<std::optional<std::string>>(found, "job", {}), sandbox,
                         codec::field_or<std::string>(found, "rollout", {})};
  co_return place;
}

Task<node::Holdings> Membership::count_elsewhere(const std::vector<std::string>& projects) {
  const boost::json::object message{{"projects", boost::json::value_from(projects)}};
  const std::vector<cluster::Outcome> outcomes = co_await common_.tell_others("holdings", message);
  node::Holdings held;
  for (const boost::json::object& answer : answers_of(outcomes)) {
    held.sandboxes += codec::field_or<size_t>(answer, "sandboxes", 0);
    held.rollouts += codec::field_or<size_t>(answer, "rollouts", 0);
  }
  co_return held;
}

Task<> Membership::forget_elsewhere(const std::vector<std::string>& projects) {
  const boost::json::object message{{"projects", boost::json::value_from(projects)}};
  const std::vector<cluster::Outcome> outcomes =
      co_await common_.tell_others("forget", message, kForgettingPatience);
  answers_of(outcomes);
}

std::string Membership::node_named(const std::string& text) const {
  if (!roster_.is_current())
    throw Error(Code::unavailable, "etcd is out of reach, and that must be written there");
  if (text == "-") return joined_.self.id;
  if (roster_.find(text) == nullptr) throw Error(Code::not_found, "the cluster has no node " + quote(text));
  return text;
}

Task<boost::json::object> Membership::drain(const std::string& node, bool moves,
                                            async::Cancellation& cancellation) {
  const std::string id = node_named(node);
  const cluster::Etcd::Transaction draining{.writes = {{cluster::kDrainingKeys + id, ""}}};
  co_await roster_.commit(draining);
  const cluster::Member* const member = roster_.find(id);
  if (moves && id != joined_.self.id)
    throw Error(member != nullptr && member->is_present() ? Code::unavailable : Code::sandbox_lost,
                "the node " + id + " is drained, but only it can move its sandboxes, and was not reached");
  boost::json::object report{{"moved", boost::json::array()}, {"stayed", boost::json::array()}};
  if (moves) report = co_await mover_.move_all(cancellation);
  report["node"] = id;
  report["rollouts"] = id == joined_.self.id ? common_.parts.rollouts.unfinished() : 0;
  co_return report;
}

Task<> Membership::undrain(const std::string& node) {
  const cluster::Etcd::Transaction undraining{.writes = {{cluster::kDrainingKeys + node_named(node)}}};
  co_await roster_.commit(undraining);
}

Task<> Membership::forget(const std::string& node) {
  const cluster::Etcd::Transaction transaction = forgetting(node_named(node));
  const bool is_done = co_await roster_.commit(transaction);
  if (!is_done)
    throw Error(Code::invalid_argument, "the node " + quote(node) +
                                            " is not lost. Drain it and stop it, and it leaves by itself; if "
                                            "it was stopped without that, it is lost after five minutes");
}

}  // namespace dsec::member
