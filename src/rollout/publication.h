#pragma once

#include "rollout/workshop.h"

namespace dsec::rollout {

// Puts the result and the trajectory of a rollout that has ended into the store. Its sandboxes have gone.
async::Task<> publish(Workshop& shop, const Record& record, journal::Log& model_log);

}  // namespace dsec::rollout
