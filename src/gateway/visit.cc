#include "gateway/visit.h"

#include <boost/algorithm/string/predicate.hpp>

#include "base/text.h"
#include "codec/request_json.h"

namespace dsec::gateway {

using async::Task;

cluster::Errand Hub::errand() const {
  // Without etcd a node that is behind could never catch up.
  return {.gateway = watcher.id(),
          .records_version = roster.is_current() ? roster.records_version() : 0,
          .images_version = images_version,
          .is_clients = true};
}

bool Hub::has_moved_from(std::string_view node, std::string_view sandbox) const {
  const std::string_view holder = roster.node_of(sandbox);
  return holder != node && roster.find(holder) != nullptr;
}

std::shared_ptr<cluster::Peer> Hub::choose_in(bool burst_pool) {
  std::vector<cluster::Peer*> peers;
  for (const auto& peer : watcher.peers()) {
    if (peer->is_heard && peer->member.is_in_burst_pool() == burst_pool) peers.push_back(peer.get());
  }
  // One that is drained is about to go, and its history with it.
  if (std::ranges::any_of(peers, &cluster::Peer::takes_work))
    std::erase_if(peers, std::not_fn(&cluster::Peer::takes_work));
  const cluster::Peer* const peer = placement.choose_for_call(peers);
  return peer != nullptr ? watcher.find(peer->member.id) : nullptr;
}

Task<std::shared_ptr<cluster::Peer>> Hub::any_node() {
  for (int round = 0; round < 2; ++round) {
    if (round > 0) co_await watcher.refresh();
    if (auto peer = choose_in(false)) co_return peer;
  }
  throw Error(Code::unavailable, "no node of the cluster's main pool answers");
}

Task<std::shared_ptr<cluster::Peer>> Hub::node_for_project(const std::string& project) {
  const cluster::Peer* const peer = placement.choose_for_call(
      cluster::Placement::survey(watcher.peers(), {.project = project}, false).peers);
  if (peer != nullptr) co_return watcher.find(peer->member.id);
  co_return co_await any_node();
}

Task<std::shared_ptr<cluster::Peer>> Hub::node_for(const cluster::Wish& wish) {
  for (int round = 0; round < 2; ++round) {
    if (round > 0) co_await watcher.refresh();
    const cluster::Peer* const peer =
        placement.choose_for_call(cluster::Placement::survey(watcher.peers(), wish, false).peers);
    if (peer != nullptr) co_return watcher.find(peer->member.id);
    cluster::Placement::require_possible(watcher.peers(), wish);
  }
  throw Error(Code::unavailable,
              "every node of the main pool that could run this is draining or out of reach");
}

Visit::Visit(Hub& hub, http::Exchange& exchange, api::Reply& reply, iam::Caller& caller)
    : hub(hub), exchange(exchange), reply(reply), caller(caller) {
  // A node would read such a path in another way than the gateway has.
  if (const auto& path = request().path;
      !path.empty() && (path[0] == "t" || path[0] == "." || path[0].empty()))
    throw Error(Code::route_not_found, "no route begins with " + quote('/' + path[0] + '/'));
  http::RequestHead head = exchange.head();
  if (head.path.starts_with("/t/"))
    head.path.erase(0, std::min(head.path.find_first_of("/?", 3), head.path.size()));
  question = {.method = std::move(head.method),
              .target = head.path.starts_with('/') ? std::move(head.path) : '/' + head.path,
              .errand = hub.errand(),
              .patience = async::kForever,
              .cancellation = &exchange.hangup()};
  for (const auto& [name, value] : head.headers) {
    if (boost::iequals(name, "Dsec-Node")) aimed_at = value;
    if (boost::iequals(name, "Dsec-Sandbox")) sandbox = value;
    if (http::is_hop_header(name) || boost::iequals(name, "Authorization") ||
        boost::iequals(name, "Dsec-Errand") || boost::iequals(name, http::kRequestIdHeader))
      continue;
    question.headers.append(name).append(": ").append(value) += "\r\n";
  }
  question.headers.append(http::kRequestIdHeader).append(": ").append(request().id) += "\r\n";
  if (request().wants_tunnel) question.headers += "Connection: Upgrade\r\nUpgrade: tcp\r\n";
  // The node checks the token again, and ends the call when that ends. It doesn't know the administrator's.
  if (!caller.is_administrator())
    question.headers.append("Authorization: ").append(request().authorization) += "\r\n";
}

bool Visit::is(std::string_view method, std::string_view pattern) const {
  return request().method == method && request().has_path(pattern);
}

size_t Visit::number(std::string_view name, size_t otherwise) const {
  return parse_number<size_t>(query(name).value_or("")).value_or(otherwise);
}

boost::json::value Visit::field_in_body(std::string_view name) const {
  boost::json::value body = codec::parse_request_json(question.body);
  return body.is_object() ? std::move(body.get_object()[name]) : nullptr;
}

Task<> Visit::read_body(size_t most_bytes) {
  if (exchange.has_unread_body()) question.body = co_await exchange.read_json(nullptr, most_bytes);
}

Task<> Visit::answer_with(const cluster::Answer& answer) {
  if (!answer.refusal.empty()) answer.require_success();
  co_await exchange.respond(answer.status, answer.content_type, answer.body);
}

Error absence_of(const cluster::Peer& peer, const std::string& what, const Error& failure) {
  if (!peer.is_lost) return failure;
  return {Code::sandbox_lost,
          what + " was lost with its node " + peer.member.id + ", which has stopped answering"};
}

}  // namespace dsec::gateway
