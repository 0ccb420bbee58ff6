#pragma once

#include "gateway/visit.h"

// The calls that many nodes answer a part of. One that may have a part, and is out of reach but not lost,
// fails them: a list that lacks something must not look whole.
namespace dsec::gateway {

async::Task<> list_sandboxes(Visit& visit);
async::Task<> list_jobs(Visit& visit);
async::Task<> report_usage(Visit& visit);
async::Task<> read_history(Visit& visit);

// After its lead has paused, resumed or stopped a job, and answered so.
async::Task<> change_rest_of_job(Visit& visit, const cluster::Peer& lead, const cluster::Answer& answer);

}  // namespace dsec::gateway
