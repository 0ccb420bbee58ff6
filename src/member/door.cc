// The part of Membership that takes requests.

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <boost/json/value_from.hpp>

#include "api/api.h"
#include "codec/json.h"
#include "member/membership.h"
#include "rollout/service.h"

namespace dsec::member {
namespace {

using async::Task;

constexpr size_t kMostMessageBytes = 256 * kMiB;
constexpr size_t kMostGatewaysKnown = 1024;
constexpr std::chrono::seconds kRecordsPatience(2);

std::string text_of(const boost::json::object& message, std::string_view name) {
  return codec::field_or<std::string>(message, name, {});
}

}  // namespace

Task<> Membership::prepare_for(const cluster::Errand& errand, http::Exchange& exchange) {
  if (errand.node != joined_.self.id)
    throw cluster::refusal(exchange, cluster::kIsAnother,
                           "the node " + joined_.self.id + " has the address of " + errand.node);
  if (errand.records_version > roster_.records_version()) {
    // A token's rights may have been taken away, so it is not served from an older copy.
    const bool is_current = co_await roster_.reach(errand.records_version, kRecordsPatience);
    if (!is_current && !exchange.request().authorization.empty())
      throw cluster::refusal(exchange, cluster::kIsBehind,
                             "the node " + joined_.self.id + " can't learn of the latest tokens from etcd");
  }
  if (errand.images_version == 0) co_return;
  if (images_versions_.size() > kMostGatewaysKnown) images_versions_.clear();
  if (int64_t& known = images_versions_[errand.gateway]; known < errand.images_version) {
    known = errand.images_version;
    common_.parts.services.images.forget_names();
    common_.parts.services.stored.note_change_elsewhere();
  }
}

// A creation is about the sandbox `keyed`, which its key may have made already.
Task<std::shared_ptr<void>> Membership::enter_sandbox(http::Exchange& exchange, const std::string& keyed) {
  const std::vector<std::string>& path = exchange.request().path;
  if (path.size() < 2 || path[0] != "v1" || path[1] != "sandboxes") co_return nullptr;
  const std::string& id = path.size() > 2 ? path[2] : keyed;
  if (id.empty()) co_return nullptr;
  std::shared_ptr<void> entry = co_await mover_.enter(id);
  if (!entry)
    throw cluster::refusal(exchange, cluster::kHasMoved,
                           "that sandbox is on another node, or on its way there");
  if (path.back() == "move") entry.reset();
  co_return entry;
}

Task<> Membership::handle_own(std::string_view admin_token, http::Exchange& exchange) {
  const std::string keyed;
  std::shared_ptr<void> entry;
  std::optional<Error> failure;
  try {
    entry = co_await enter_sandbox(exchange, keyed);
  } catch (const Error& error) {
    failure = error;
  }
  api::Reply reply(exchange);
  Task<> answering = failure ? reply.fail(*failure) : api::handle(common_.parts, admin_token, exchange);
  co_await std::move(answering);
}

Task<> Membership::handle_linked(http::Exchange& exchange) {
  api::Reply reply(exchange);
  std::optional<Error> failure;
  try {
    const http::Request& request = exchange.request();
    exchange.vouch_for_client();  // It has come through TLS, and so has a certificate.
    const cluster::Errand errand = cluster::decode_errand(request.errand);
    co_await prepare_for(errand, exchange);
    if (request.path.size() == 2 && request.path[0] == "link" && !errand.is_clients)
      co_return co_await answer_member(errand, exchange, reply);
    if (!request.leases.empty()) co_await jobs_.recall_leases();
    const std::string keyed = errand.digest.empty() ? "" : cluster::id_of(errand.birth, errand.digest);
    const std::shared_ptr<void> entry = co_await enter_sandbox(exchange, keyed);
    std::shared_ptr<void> arriving;
    if (!errand.digest.empty()) arriving = intake_.pass_fence(errand, exchange);
    api::Parts parts = common_.parts;
    parts.errand = &errand;
    co_await api::handle(parts, {}, exchange);
  } catch (const std::exception&) {
    failure = current_error();
  }
  if (failure) co_await reply.fail(*failure);
}

Task<boost::json::object> Membership::answer_about_work(const std::string& name,
                                                        const boost::json::object& message) {
  node::Node& node = common_.parts.node;
  rollout::Service& rollouts = common_.parts.rollouts;
  const auto projects = codec::field_or<std::vector<std::string>>(message, "projects", {});
  const rollout::JobName job{text_of(message, "project"), text_of(message, "job")};
  boost::json::object answer;
  if (name == "place") {
    const std::string id = text_of(message, "id");
    const std::optional<iam::Place> place = co_await node.place_of(id);
    if (place)
      answer = {{"project", place->project},
                {"job", boost::json::value_from(place->job)},
                {"rollout", place->rollout}};
  } else if (name == "named") {
    answer["is_here"] = node.has_named(job.project, job.job, text_of(message, "name"));
  } else if (name == "holdings") {
    answer["sandboxes"] = node.count({.project = projects.at(0), .with_subprojects = true});
    answer["rollouts"] = rollouts.count_unfinished(projects);
  } else if (name == "forget") {
    co_await rollouts.forget(projects);
    co_await node.forget_project(projects.at(0));
  } else if (name == "resign") {
    co_await rollouts.resign(job, codec::field_or<double>(message, "since", 0));
  } else if (name == "leases") {
    answer = jobs_.list_leases();
  } else if (name == "job") {
    answer = co_await jobs_.obey(message);
  } else {
    throw Error(Code::route_not_found, "this node's link has no call " + name);
  }
  co_return answer;
}

Task<> Membership::answer_member(const cluster::Errand& errand, http::Exchange& exchange, api::Reply& reply) {
  const std::string& name = exchange.request().path[1];
  if (name == "lead") co_return co_await jobs_.serve_lead(exchange);
  const std::string text = co_await exchange.read_json(nullptr, kMostMessageBytes);
  const boost::json::object message = std::move(boost::json::parse(text).as_object());
  boost::json::object answer;
  if (name == "bind") {
    const cluster::BindRequest request = cluster::decode_bind_request(message);
    const cluster::Binding binding = co_await homes_.bind(request);
    answer = encode(binding);
  } else if (name == "poll") {
    answer = encode(intake_.report(cluster::decode_poll(message), errand.gateway));
  } else if (name == "keys") {
    answer = co_await intake_.list_keys(message);
  } else if (name == "arrive") {
    answer = co_await mover_.take(message, exchange.hangup());
  } else if (name == "give-up") {
    mover_.give_up(text_of(message, "id"));
  } else if (name == "uses") {
    answer = co_await burst_store_.count_uses();
  } else if (name == "copy") {
    const std::string project = text_of(message, "project");
    const std::string image = text_of(message, "image");
    co_await burst_store_.copy(project, image, codec::field_or(message, "outward", true));
  } else {
    answer = co_await answer_about_work(name, message);
  }
  co_await reply.json(200, boost::json::serialize(answer));
}

}  // namespace dsec::member
