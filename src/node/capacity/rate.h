#pragma once

#include <chrono>
#include <optional>

namespace dsec::node {

// How fast a count grows, from whatever samples its readers happen to take.
class Rate {
 public:
  using Clock = std::chrono::steady_clock;

  // For each second. Null without an earlier sample that is recent.
  std::optional<double> sample(Clock::time_point now, double count) {
    constexpr std::chrono::milliseconds kShortestSpan(500);
    constexpr std::chrono::seconds kLongestSpan(60);
    if (at_ && now - *at_ < kShortestSpan) return rate_;
    rate_.reset();
    if (at_ && now - *at_ <= kLongestSpan && count >= count_)
      rate_ = (count - count_) / std::chrono::duration<double>(now - *at_).count();
    at_ = now;
    count_ = count;
    return rate_;
  }

 private:
  std::optional<Clock::time_point> at_;
  double count_ = 0;
  std::optional<double> rate_;
};

}  // namespace dsec::node
