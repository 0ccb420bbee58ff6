#pragma once

#include <map>

#include "rollout/workshop.h"

namespace dsec::rollout {

// Which of a job's results are in the store, in the order in which this node learnt of them.
class JobResults {
 public:
  struct Page {
    std::vector<boost::json::object> results;
    uint64_t cursor = 0;
    size_t left = 0;
  };

  // A result is passed over while its rollout is still being finished here.
  JobResults(Workshop& shop, JobName job, std::function<bool(const std::string& tag)> is_unfinished)
      : shop_(shop), job_(std::move(job)), is_unfinished_(std::move(is_unfinished)) {}

  void add(const std::string& tag);
  bool has(const std::string& tag) const { return numbers_.contains(tag); }
  size_t count() const { return numbers_.size(); }

  // Other nodes may have added some. Only the first look at the store must succeed.
  async::Task<> look_at_store(bool again);

  async::Task<Page> read_after(uint64_t cursor, size_t most);
  async::Task<> acknowledge(std::vector<std::string> tags);

 private:
  void forget(const std::string& tag);

  Workshop& shop_;
  JobName job_;
  std::function<bool(const std::string&)> is_unfinished_;
  std::map<std::string, uint64_t> numbers_;
  std::map<uint64_t, std::string> tags_;
  std::optional<async::Clock::time_point> looked_at_;
};

}  // namespace dsec::rollout
