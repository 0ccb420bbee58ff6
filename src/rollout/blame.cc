#include "rollout/blame.h"

#include <fmt/format.h>

#include <boost/json/parse.hpp>

#include "codec/json.h"

namespace dsec::rollout {
namespace {

using async::Task;

bool gave_up_after(const std::string& refusals, double time) {
  const boost::json::value parsed = boost::json::parse(refusals);
  return std::ranges::any_of(parsed.as_array(), [&](const boost::json::value& each) {
    return (each.at("reason") == net::kCallGivenUp || each.at("reason") == net::kStreamBroken) &&
           each.at("last_at").to_number<double>() > time;
  });
}

// A worker may have run the agent as a command there, and made a reward of its failure.
bool failed_during(const journal::Entry& entry, double time) {
  const std::optional<journal::Outcome>& outcome = entry.outcome;
  if (!outcome || outcome->result.size == 0 || !outcome->result.is_whole() ||
      entry.operation.name == "verify" || time < entry.operation.at ||
      time > entry.operation.at + outcome->duration)
    return false;
  const boost::json::object result = boost::json::parse(outcome->result.kept).as_object();
  const boost::json::value* const exit = result.if_contains("exit");
  return has_failed_by_itself(exit != nullptr && exit->is_object() ? exit->get_object() : result);
}

}  // namespace

bool has_failed_by_itself(const boost::json::object& exit) {
  const auto outcome = codec::field_or<std::string>(exit, "outcome", {});
  return codec::field_or(exit, "exit_code", 0) != 0 && (outcome == "exited" || outcome == "signaled");
}

std::optional<Error> judge(const Evidence& evidence) {
  const Conversation::LastCall& last = evidence.last;
  const bool was_too_late = last.was_held_up && (evidence.has_failed || last.is_unanswered());
  if (was_too_late || evidence.was_trainer_gone || evidence.was_given_up)
    return Error(Code::preempted, "the agent did not outlast a model call that was held up or cut off");
  // An agent may well ask for what a server lacks, and go on. If it fails of that, a name or a path is wrong.
  const bool is_missing = (last.status == 404 || last.status == 405) && evidence.has_failed;
  const bool is_refused = last.status == 401 || last.status == 403 || last.status == 429;
  if (!is_missing && !is_refused && last.status < 500) return std::nullopt;
  return Error(Code::model_failed,
               fmt::format("the agent's last model call was answered with the status {}", last.status));
}

Task<Evidence> gather_evidence(Workshop& shop, Job& job, Conversation& conversation,
                               const std::vector<std::string>& sandboxes, bool has_failed,
                               const async::Cancellation& cancellation) {
  Evidence evidence{.has_failed = has_failed};
  const Conversation::LastCall& last = evidence.last;
  evidence.last = co_await conversation.last_call();
  if (last.is_unanswered() && !last.was_held_up) {
    const bool is_there = co_await job.hears_from_trainer(cancellation);
    evidence.was_trainer_gone = !is_there;
  }
  if ((last.was_held_up || last.status >= 400) && !has_failed) {
    const std::function<void(const journal::Entry&)> look = [&](const journal::Entry& entry) {
      evidence.has_failed = evidence.has_failed || failed_during(entry, last.at);
    };
    co_await shop.services.logs.skim(last.sandbox, look);
  }
  for (const std::string& id : sandboxes) {
    const std::string refusals = co_await shop.node.network_refusals(id);
    evidence.was_given_up = evidence.was_given_up || gave_up_after(refusals, last.at);
    // An agent can be quicker to fail of the gateway's death than the node is to learn of that.
    const auto sandbox = shop.node.find_live(id);
    if (sandbox && last.is_unanswered())
      sandbox->link.check_since(async::Clock::now() - async::from_seconds(unix_now() - last.at));
  }
  co_return evidence;
}

}  // namespace dsec::rollout
