#include "member/job_reach.h"

#include <fmt/format.h>

#include <boost/json/value_from.hpp>

#include "api/wishes.h"
#include "base/text.h"
#include "codec/json.h"
#include "node/together.h"
#include "rollout/service.h"
#include "web/client.h"

namespace dsec::member {
namespace {

using async::Task;
using codec::field_or;

constexpr auto kOrders = std::to_array<std::string_view>({"note", "pause", "resume", "stop"});
constexpr std::chrono::seconds kLeadsPatience(5);

}  // namespace

Task<JobReach::Berth> JobReach::place(const std::vector<node::Creation>& creations) {
  const node::Record first{.spec = creations.at(0).spec, .owner = creations.at(0).owner};
  cluster::Wish wish = api::wish_for(first.owner.project, first.spec);
  for (const node::Creation& other : creations) {
    if (wish.backend == "container") wish.backend = other.spec.backend;
    wish.needs_gpu |= other.spec.gpu.has_value();
    wish.labels.insert(other.spec.node_labels.begin(), other.spec.node_labels.end());
  }
  // A node that has restarted without etcd knows no other, and its work must go on.
  if (common_.roster.find(common_.self.id) == nullptr) co_return Berth();
  if (api::names_a_sandbox(first.spec)) {
    const std::optional<std::string> node = co_await scout_.node_of_named(first);
    const Berth beside{node == common_.self.id ? "" : node.value_or("")};
    co_return beside;
  }
  const std::set<std::string> none;
  std::optional<Scout::Choice> choice = co_await scout_.choose(wish, none);
  if (!choice) throw Error(Code::overloaded, "no node that could hold it takes work");
  const Berth berth{choice->node == common_.self.id ? "" : choice->node, std::move(choice->ticket)};
  co_return berth;
}

std::vector<std::string> JobReach::other_nodes() const {
  std::vector<std::string> nodes;
  for (const auto& [id, member] : common_.roster.members()) {
    if (id != common_.self.id && member.pool == common_.self.pool) nodes.push_back(id);
  }
  return nodes;
}

JobReach::Standing JobReach::standing_of(const std::string& node) const {
  if (!common_.roster.is_current()) return Standing::present;
  const cluster::Member* const member = common_.roster.find(node);
  return member == nullptr      ? Standing::forgotten
         : member->is_present() ? Standing::present
                                : Standing::lapsed;
}

Task<> JobReach::connect(const std::string& node, const rollout::JobRecord& job, const Session& session) {
  if (common_.roster.find(node) == nullptr)
    throw Error(Code::unavailable, "the node " + node + " is not known");
  const std::shared_ptr<cluster::Link> link = common_.link_to(node);
  const cluster::Question question{
      .method = "GET",
      .target = fmt::format("/link/lead?project={}&job={}&since={}", web::percent_encode(job.name.project),
                            web::percent_encode(job.name.job), job.led_since),
      .headers = "Connection: Upgrade\r\nUpgrade: tcp\r\n"};
  const std::string head = cluster::head_of(question, *link, 0);
  cluster::Call call(link);
  co_await call.connect(true);
  co_await call.send(head);
  call.note_all_sent();
  cluster::Answer answer;
  answer.status = co_await call.read_status(false, kLeadsPatience);
  if (answer.status != 101) {
    answer.body = co_await call.read_whole_body(kLeadsPatience);
    answer.require_success();
  }
  std::string read_beyond;
  co_await session(call.switch_protocol(read_beyond));
}

Task<> JobReach::serve_lead(http::Exchange& exchange) {
  const std::map<std::string, std::string> query(exchange.request().query.begin(),
                                                 exchange.request().query.end());
  const rollout::JobName name{query.at("project"), query.at("job")};
  const std::shared_ptr<rollout::Job> job = co_await common_.parts.rollouts.branch_for(
      name, parse_number<double>(query.at("since")).value(), common_.settings.lost_after / 2);
  std::string read_beyond;
  async::Stream* const stream = co_await exchange.switch_protocol(read_beyond);
  co_await job->serve_lead(*stream);
}

Task<size_t> JobReach::order(const rollout::JobRecord& job, Order order) {
  const boost::json::object message{{"project", job.name.project},
                                    {"job", job.name.job},
                                    {"order", kOrders.at(static_cast<size_t>(order))},
                                    {"former_leases", boost::json::value_from(job.former_leases)}};
  const std::vector<cluster::Outcome> outcomes = co_await common_.tell_others("job", message);
  size_t sandboxes = 0;
  for (const cluster::Outcome& outcome : outcomes) {
    if (!outcome.failure && outcome.answer.is_success())
      sandboxes += field_or<size_t>(outcome.answer.object(), "sandboxes", 0);
  }
  co_return sandboxes;
}

rollout::JobName JobReach::note_leases(const boost::json::object& message) {
  rollout::JobName name{field_or<std::string>(message, "project", {}),
                        field_or<std::string>(message, "job", {})};
  if (auto former = field_or<std::vector<std::string>>(message, "former_leases", {}); !former.empty())
    former_leases_[name] = std::move(former);
  return name;
}

boost::json::object JobReach::list_leases() const {
  boost::json::array jobs;
  for (const auto& [name, since] : common_.parts.rollouts.led_jobs()) {
    const std::vector<std::string>& former = common_.parts.rollouts.find(name)->record().former_leases;
    if (!former.empty())
      jobs.push_back(
          {{"project", name.project}, {"job", name.job}, {"former_leases", boost::json::value_from(former)}});
  }
  return {{"jobs", std::move(jobs)}};
}

Task<> JobReach::recall_leases() {
  if (has_recalled_ || common_.roster.members().empty()) co_return;
  const async::Turnstile::Place turn = co_await recalls_.enter();
  if (has_recalled_) co_return;
  const boost::json::object nothing;
  const std::vector<cluster::Outcome> outcomes =
      co_await common_.tell_others("leases", nothing, kLeadsPatience);
  has_recalled_ = true;
  for (const cluster::Outcome& outcome : outcomes) {
    if (outcome.failure || !outcome.answer.is_success()) continue;
    const boost::json::object answer = outcome.answer.object();
    for (const boost::json::value& job : answer.at("jobs").as_array()) note_leases(job.as_object());
  }
}

Task<boost::json::object> JobReach::obey(const boost::json::object& message) {
  node::Node& node = common_.parts.node;
  const rollout::JobName name = note_leases(message);
  if (former_leases_.size() >= prune_at_) {
    std::erase_if(former_leases_, [&](const auto& item) {
      return node.count({.project = item.first.project, .job = item.first.job}) == 0;
    });
    prune_at_ = std::max(prune_at_, 2 * former_leases_.size());
  }
  // Those of rollouts follow the job's branch here.
  auto sandboxes = node.find_live({.project = name.project, .job = name.job, .rollout = ""});
  std::erase_if(sandboxes, [](const auto& sandbox) { return sandbox->record().is_grader(); });
  const auto order = field_or<std::string>(message, "order", {});
  if (order == "stop") {
    for (const auto& sandbox : sandboxes) sandbox->end(node::EndReason::idle, "its job was abandoned");
  } else if (order == "pause" || order == "resume") {
    const node::SandboxChange change = [&](node::Sandbox& sandbox) {
      return order == "pause" ? sandbox.pause() : sandbox.resume();
    };
    co_await node::change_together(common_.loop(), sandboxes, change);
  }
  const boost::json::object answer{{"sandboxes", sandboxes.size()}};
  co_return answer;
}

void JobReach::require_lease(const rollout::JobName& job, std::string_view leases) const {
  if (const auto found = former_leases_.find(job); found != former_leases_.end())
    rollout::require_lease(job, found->second, leases);
}

}  // namespace dsec::member
