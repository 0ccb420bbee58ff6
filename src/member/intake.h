#pragma once

#include <deque>

#include "cluster/key_homes.h"
#include "cluster/report.h"
#include "member/common.h"

namespace dsec::member {

// Takes or refuses what gateways place here, and tells them and the keys' homes what the node has.
class Intake {
 public:
  explicit Intake(Common& common);

  // For a call with a binding. Until the result goes, a home that asks is told of its key.
  std::shared_ptr<void> pass_fence(const cluster::Errand& errand, http::Exchange& exchange);

  std::shared_ptr<void> admit(node::Creation& creation, const cluster::Errand& errand,
                              http::Exchange& exchange);
  void note_images(const node::SandboxSpec& spec);

  cluster::Report report(const cluster::Poll& poll, const std::string& gateway);
  async::Task<boost::json::object> list_keys(const boost::json::object& request);

 private:
  std::optional<std::string> find_lack_of_room(const node::SandboxSpec& spec) const;
  int64_t free_gpus() const;
  double recent_start_seconds() const;
  void note_start(async::Duration took);

  Common& common_;
  cluster::Fences fences_;
  std::multiset<std::string> arriving_;  // As ids.
  std::map<std::string, std::set<uint64_t>> tickets_;
  std::deque<uint64_t> images_;
  uint64_t images_number_;  // Of the last of those.
  double start_seconds_ = 0;
  async::Clock::time_point started_at_;
};

}  // namespace dsec::member
