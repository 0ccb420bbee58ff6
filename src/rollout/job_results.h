#pragma once

#include <map>

#include "base/text.h"
#include "rollout/workshop.h"

namespace dsec::rollout {

// Which of a job's results are in the store, in the order in which this node learnt of them.
class JobResults {
 public:
  struct Page {
    std::vector<boost::json::object> results;
    std::string cursor;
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

  // A cursor that this did not give, as one from before a restart, starts at the beginning.
  async::Task<Page> read_after(const std::string& cursor, size_t most);
  async::Task<> acknowledge(std::vector<std::string> tags);

 private:
  void forget(const std::string& tag);

  Workshop& shop_;
  JobName job_;
  std::function<bool(const std::string&)> is_unfinished_;
  std::string epoch_ = random_hex(8);  // Each cursor begins with it.
  uint64_t last_number_ = 0;
  std::map<std::string, uint64_t> numbers_;
  std::map<uint64_t, std::string> tags_;
  std::optional<async::Clock::time_point> looked_at_;
};

}  // namespace dsec::rollout
