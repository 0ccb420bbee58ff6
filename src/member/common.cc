#include "member/common.h"

#include <boost/json/serialize.hpp>

#include "base/text.h"

namespace dsec::member {

bool Common::is_draining() const { return roster.is_draining(self.id); }

std::shared_ptr<cluster::Link> Common::link_to(std::string_view node) const {
  if (const cluster::Member* const member = roster.find(node)) return links.to(*member);
  throw Error(Code::not_found, "the cluster has no node " + quote(node));
}

async::Task<std::vector<cluster::Outcome>> Common::tell_others(const char* name,
                                                               const boost::json::object& message,
                                                               async::Duration patience) const {
  if (roster.members().empty())
    throw Error(Code::unavailable, "this node has not reached etcd since its start");
  std::vector<std::shared_ptr<cluster::Link>> others;
  for (const auto& [id, member] : roster.members()) {
    if (id != self.id && member.is_present()) others.push_back(links.to(member));
  }
  const cluster::Question question{
      .target = std::string("/link/") + name,
      .body = boost::json::serialize(message),
      .errand = {.records_version = roster.is_current() ? roster.records_version() : 0},
      .patience = patience};
  co_return co_await cluster::ask_all(loop(), others, question);
}

std::vector<boost::json::object> answers_of(const std::vector<cluster::Outcome>& outcomes) {
  std::vector<boost::json::object> answers;
  for (const cluster::Outcome& outcome : outcomes) {
    if (outcome.failure) throw Error(*outcome.failure);
    answers.push_back(outcome.answer.object());
  }
  return answers;
}

}  // namespace dsec::member
