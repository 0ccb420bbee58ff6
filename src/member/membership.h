#pragma once

#include "api/cluster.h"
#include "cluster/shared_records.h"
#include "member/burst_store.h"
#include "member/job_reach.h"
#include "member/mover.h"

namespace dsec::member {

// What a node has found out before it opens anything.
struct Joined {
  cluster::Settings settings;
  cluster::Member self;
  std::string cluster_id;
  std::string data_dir;
  store::Settings store;
  store::Settings burst_store;
  size_t most_links = 0;
};

// All that makes a node one of a cluster.
class Membership : public api::Cluster {
 public:
  // It sets `parts.cluster`. `etcd` and `tls` must outlive it.
  Membership(Joined joined, cluster::Etcd& etcd, const async::TlsContext& tls, api::Parts& parts);
  ~Membership() override;

  // For a request on the link, and for one from the node's own clients.
  async::Task<> handle_linked(http::Exchange& exchange);
  async::Task<> handle_own(std::string_view admin_token, http::Exchange& exchange);

  void begin_stopping();
  async::Task<> step_out();  // Once it takes no more calls.

  std::shared_ptr<void> admit(node::Creation& creation, const cluster::Errand& errand,
                              http::Exchange& exchange) override {
    return intake_.admit(creation, errand, exchange);
  }
  void require_lease(const rollout::JobName& job, std::string_view leases) const override {
    jobs_.require_lease(job, leases);
  }
  async::Task<boost::json::object> move(const std::string& sandbox,
                                        const std::optional<std::string>& node) override {
    return mover_.move(sandbox, node);
  }
  async::Task<boost::json::object> fill_burst_store(uint64_t most_bytes,
                                                    async::Cancellation& cancellation) override {
    return burst_store_.fill(most_bytes, cancellation);
  }
  async::Task<std::optional<iam::Place>> place_elsewhere(const std::string& sandbox) override;
  async::Task<node::Holdings> count_elsewhere(const std::vector<std::string>& projects) override;
  async::Task<> forget_elsewhere(const std::vector<std::string>& projects) override;
  async::Task<boost::json::object> drain(const std::string& node, bool moves,
                                         async::Cancellation& cancellation) override;
  async::Task<> undrain(const std::string& node) override;
  async::Task<> forget(const std::string& node) override;

 private:
  void follow(iam::Change change);
  std::string node_named(const std::string& text) const;

  // In door.cc.
  async::Task<> prepare_for(const cluster::Errand& errand, http::Exchange& exchange);
  async::Task<std::shared_ptr<void>> enter_sandbox(http::Exchange& exchange, const std::string& keyed);
  async::Task<> answer_member(const cluster::Errand& errand, http::Exchange& exchange, api::Reply& reply);
  async::Task<boost::json::object> answer_about_work(const std::string& name,
                                                     const boost::json::object& message);

  Joined joined_;
  cluster::Etcd& etcd_;
  cluster::Roster roster_;
  cluster::Presence presence_;
  cluster::Links links_;
  Common common_;
  cluster::SharedRecords records_{roster_};
  cluster::KeyHomes homes_;
  Intake intake_{common_};
  Scout scout_{common_};
  Mover mover_{common_, scout_};
  JobReach jobs_{common_, scout_, intake_};
  BurstStore burst_store_;
  std::map<std::string, int64_t> images_versions_;  // By gateway.
};

}  // namespace dsec::member
