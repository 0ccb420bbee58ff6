#pragma once

#include "api/route.h"
#include "rollout/workshop.h"

namespace dsec::api {

class Hands : public rollout::Hands {
 public:
  explicit Hands(Parts parts) : parts_(parts) {}

  async::Task<node::Creation> plan(const rollout::Record& rollout,
                                   const boost::json::object& sandbox) override;
  async::Task<journal::Outcome> perform(const rollout::JobName& job, const std::string& sandbox,
                                        const journal::Operation& operation,
                                        async::Cancellation& cancellation) override;
  async::Task<> serve_worker(const std::string& token, const iam::Confinement& confinement,
                             http::Exchange& exchange) override;

 private:
  Parts parts_;
};

}  // namespace dsec::api
