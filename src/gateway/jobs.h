#pragma once

#include "gateway/visit.h"

namespace dsec::gateway {

// Gives a call under /v1/jobs/NAME to the node that leads that job, and chooses one for a new job.
async::Task<> serve_job(Visit& visit);

}  // namespace dsec::gateway
