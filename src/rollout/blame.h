#pragma once

#include "rollout/job.h"

// Whether an agent ended because of what became of its last model call, and so must not be scored.
namespace dsec::rollout {

// Of a command's result. A timeout stands still with its sandbox, and no pause uses memory up.
bool has_failed_by_itself(const boost::json::object& exit);

struct Evidence {
  Conversation::LastCall last;
  bool has_failed = false;        // The agent, that is.
  bool was_trainer_gone = false;  // Though its connection stood.
  bool was_given_up = false;      // A later call, which the node never answered.
};

// Code::preempted or Code::model_failed, if either.
std::optional<Error> judge(const Evidence& evidence);

// All of it comes from the logs and the gateway, so the next node finds the same. `has_failed` is of the
// rollout's own command. Throws Code::network_unavailable if the call was lost with the gateway.
async::Task<Evidence> gather_evidence(Workshop& shop, Job& job, Conversation& conversation,
                                      const std::vector<std::string>& sandboxes, bool has_failed,
                                      const async::Cancellation& cancellation);

}  // namespace dsec::rollout
