#pragma once

#include "api/route.h"
#include "rollout/job.h"

// The JSON of docs/openapi.yaml, for jobs and rollouts.
namespace dsec::api {

// Throws whatever would fail it later, as far as that can be known now.
async::Task<rollout::Spec> take_rollout(Context& context, const rollout::JobName& job,
                                        boost::json::value given);

rollout::Ending parse_report(std::string_view text);

boost::json::object object_of(const rollout::JobInfo& info);
std::string to_json(const std::vector<rollout::Status>& statuses);

}  // namespace dsec::api
