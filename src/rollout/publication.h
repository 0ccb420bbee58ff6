#pragma once

#include "rollout/workshop.h"

namespace dsec::rollout {

// The logs of its sandboxes, which are not removed while these are held.
async::Task<std::vector<std::shared_ptr<journal::Log>>> hold_logs(Workshop& shop, const Record& record);

// Puts the result and the trajectory of a rollout that has ended into the store. Its sandboxes have gone.
async::Task<> publish(Workshop& shop, const Record& record, journal::Log& model_log);

}  // namespace dsec::rollout
