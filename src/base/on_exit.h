#pragma once

#include <utility>

namespace dsec {

// Runs when the scope is left, in whatever way. It must not throw.
template <typename Step>
class OnExit {
 public:
  explicit OnExit(Step step) : step_(std::move(step)) {}
  OnExit(const OnExit&) = delete;
  OnExit& operator=(const OnExit&) = delete;
  ~OnExit() { step_(); }

 private:
  Step step_;
};

}  // namespace dsec
