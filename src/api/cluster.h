#pragma once

#include <boost/json/object.hpp>

#include "api/route.h"
#include "node/project_removal.h"
#include "rollout/records.h"

namespace dsec::api {

// What routes need of the cluster that their node is in. Calls throw Code::unavailable if a node that has a
// say is out of reach, and not lost.
class Cluster {
 public:
  virtual ~Cluster() = default;

  // The node's last word on a creation that a gateway has placed. It throws after marking the response as a
  // refusal. The result must live until the creation is over.
  virtual std::shared_ptr<void> admit(node::Creation& creation, const cluster::Errand& errand,
                                      http::Exchange& exchange) = 0;

  virtual async::Task<std::optional<iam::Place>> place_elsewhere(const std::string& sandbox) = 0;
  virtual void require_lease(const rollout::JobName& job, std::string_view leases) const = 0;

  // These take a project and all those under it.
  virtual async::Task<node::Holdings> count_elsewhere(const std::vector<std::string>& projects) = 0;
  virtual async::Task<> forget_elsewhere(const std::vector<std::string>& projects) = 0;

  // The routes of these names. The objects are their answers.
  virtual async::Task<boost::json::object> drain(const std::string& node, bool moves,
                                                 async::Cancellation& cancellation) = 0;
  virtual async::Task<> undrain(const std::string& node) = 0;
  virtual async::Task<> forget(const std::string& node) = 0;
  virtual async::Task<boost::json::object> move(const std::string& sandbox,
                                                const std::optional<std::string>& node) = 0;
  virtual async::Task<boost::json::object> fill_burst_store(uint64_t most_bytes,
                                                            async::Cancellation& cancellation) = 0;
};

}  // namespace dsec::api
