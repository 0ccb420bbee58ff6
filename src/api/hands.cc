#include "api/hands.h"

#include <boost/json/serialize.hpp>

#include "api/api.h"
#include "api/creations.h"
#include "api/performer.h"

namespace dsec::api {

using async::Task;

Task<node::Creation> Hands::plan(const rollout::Record& rollout, const boost::json::object& sandbox) {
  std::optional<iam::Caller> submitter;
  try {
    submitter.emplace(parts_.services.iam.directory(), rollout.token);
  } catch (const Error& error) {
    throw error.within("the token that submitted the rollout");
  }
  submitter->work_in(rollout.job.project);
  node::ImageAccess images(parts_.services, *submitter);
  const std::string text = boost::json::serialize(sandbox);
  co_return co_await plan_creation(*submitter, images, text);
}

Task<journal::Outcome> Hands::perform(const rollout::JobName& job, const std::string& sandbox,
                                      const journal::Operation& operation,
                                      async::Cancellation& cancellation) {
  iam::Caller administrator(parts_.services.iam.directory(), {});
  administrator.work_in(job.project);
  co_return co_await api::perform(parts_, administrator, sandbox, operation, cancellation);
}

Task<> Hands::serve_worker(const std::string& token, const iam::Confinement& confinement,
                           http::Exchange& exchange) {
  return handle_worker(parts_, token, confinement, exchange);
}

}  // namespace dsec::api
