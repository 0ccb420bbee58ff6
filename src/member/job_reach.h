#pragma once

#include "member/intake.h"
#include "member/scout.h"
#include "rollout/elsewhere.h"

namespace dsec::member {

// How a job that this node leads reaches the others, and how another's reaches this one.
class JobReach : public rollout::Elsewhere {
 public:
  JobReach(Common& common, Scout& scout, Intake& intake) : common_(common), scout_(scout), intake_(intake) {}

  async::Task<Berth> place(const std::vector<node::Creation>& creations) override;
  std::vector<std::string> other_nodes() const override;
  Standing standing_of(const std::string& node) const override;
  async::Task<> connect(const std::string& node, const rollout::JobRecord& job,
                        const Session& session) override;
  async::Task<size_t> order(const rollout::JobRecord& job, Order order) override;
  void note_images(const node::SandboxSpec& spec) override { intake_.note_images(spec); }

  async::Task<> serve_lead(http::Exchange& exchange);
  async::Task<boost::json::object> obey(const boost::json::object& message);
  void require_lease(const rollout::JobName& job, std::string_view leases) const;

  // Former leases are kept only by a job's lead, so a node that has started asks the others for them, once.
  async::Task<> recall_leases();
  boost::json::object list_leases() const;

 private:
  rollout::JobName note_leases(const boost::json::object& message);

  Common& common_;
  Scout& scout_;
  Intake& intake_;
  std::map<rollout::JobName, std::vector<std::string>> former_leases_;  // Of jobs that have sandboxes here.
  size_t prune_at_ = 1024;
  async::Turnstile recalls_{1};
  bool has_recalled_ = false;
};

}  // namespace dsec::member
