#include "gateway/parts.h"

#include <boost/json/serialize.hpp>

namespace dsec::gateway {

namespace json = boost::json;
using async::Task;

Task<std::vector<Part>> gather_rest(Visit& visit, const cluster::Peer& first, const cluster::Answer& answer,
                                    const Matters& matters) {
  std::vector<Part> parts;
  parts.push_back({first.member.id, answer.object()});
  cluster::Peers peers;
  std::vector<std::shared_ptr<cluster::Link>> links;
  for (const auto& peer : visit.hub.watcher.peers()) {
    if (peer.get() == &first || peer->is_lost || (!peer->is_heard && !matters(*peer))) continue;
    peers.push_back(peer);
    links.push_back(peer->link);
  }
  cluster::Question question = visit.question;
  question.errand = visit.hub.errand();
  question.errand.is_part = true;
  question.cancellation = nullptr;
  const std::vector<cluster::Outcome> outcomes = co_await cluster::ask_all(visit.hub.loop, links, question);
  for (size_t index = 0; index < outcomes.size(); ++index) {
    const cluster::Outcome& outcome = outcomes[index];
    if (outcome.failure && !peers[index]->is_lost && matters(*peers[index])) throw Error(*outcome.failure);
    if (!outcome.failure) parts.push_back({outcome.link->node(), outcome.answer.object()});
  }
  co_return parts;
}

Task<std::vector<Part>> gather(Visit& visit, const Matters& matters) {
  const std::shared_ptr<cluster::Peer> first = co_await visit.hub.any_node();
  const cluster::Answer answer = co_await cluster::ask(first->link, visit.question);
  co_return co_await gather_rest(visit, *first, answer, matters);
}

json::array joined(std::vector<Part>& parts, std::string_view name) {
  json::array all;
  for (Part& part : parts) std::ranges::move(part.object.at(name).as_array(), std::back_inserter(all));
  return all;
}

Task<> send_list(Visit& visit, const char* name, json::array items) {
  json::object object;
  object[name] = std::move(items);
  return visit.reply.json(200, json::serialize(object));
}

}  // namespace dsec::gateway
