#pragma once

#include <memory>

#include "async/io.h"
#include "async/pool.h"
#include "rollout/records.h"
#include "store/objects.h"

namespace dsec::rollout {

// Results and trajectories in a store, each under its rollout's tag. Calls throw Code::store_unavailable.
class Results {
 public:
  explicit Results(std::shared_ptr<store::Objects> objects) : objects_(std::move(objects)) {}

  static constexpr const char* kBacklog = "backlog";
  static std::string tag_of(const std::string& rollouts_name);
  static std::string directory_of(const char* kind, const std::string& project);
  static std::string directory_of(const char* kind, const JobName& job);
  const std::shared_ptr<store::Objects>& objects() const { return objects_; }

  async::Task<> put(const JobName& job, const std::string& tag, boost::json::object result, int trajectory);
  async::Task<> remove(const JobName& job, const std::vector<std::string>& tags);
  async::Task<std::vector<std::string>> tags(const JobName& job);  // Oldest first.

  // Of the first few that fit a reply, and at least one. Null for one that is not there.
  async::Task<std::vector<std::optional<boost::json::object>>> get(const JobName& job,
                                                                   const std::vector<std::string>& tags);

  async::Task<bool> send_trajectory(const JobName& job, const std::string& tag, async::Output& output);

  async::Task<size_t> count_in(const std::string& project);
  async::Task<> remove_all_in(const std::string& project);

 private:
  std::shared_ptr<store::Objects> objects_;
  async::Pool writes_{8};
  async::Pool reads_{8};
};

}  // namespace dsec::rollout
