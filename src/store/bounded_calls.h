#pragma once

#include <atomic>
#include <functional>
#include <memory>

namespace dsec::store {

// Calls to a network file system may never return. So each runs on a thread of its own, which the caller
// leaves behind when its patience runs out. Safe across threads.
class BoundedCalls {
 public:
  // Tells the caller of progress. Throws if the caller has left, so it comes before every lasting change.
  using Headway = std::function<void()>;

  explicit BoundedCalls(double patience) : patience_(patience) {}

  double patience() const { return patience_; }

  // `work` must own all that it uses. It is tried again when it throws Transient.
  void run(const std::function<void(const Headway&)>& work) const;

 private:
  void run_once(const std::function<void(const Headway&)>& work, double first_wait) const;

  double patience_;
  std::shared_ptr<std::atomic<int>> left_behind_ = std::make_shared<std::atomic<int>>(0);
};

}  // namespace dsec::store
