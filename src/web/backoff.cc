#include "web/backoff.h"

#include <algorithm>
#include <random>
#include <thread>

namespace dsec::web {
namespace {

using Seconds = std::chrono::duration<double>;

constexpr double kFirstPause = 0.07;
constexpr double kLongestPause = 5;
constexpr double kBetweenChecks = 0.1;

}  // namespace

Backoff::Backoff(double patience_seconds, Check check)
    : patience_(patience_seconds), check_(std::move(check)) {
  restart();
}

void Backoff::restart() {
  started_at_ = std::chrono::steady_clock::now();
  longest_pause_ = kFirstPause;
}

double Backoff::seconds_left() const {
  return patience_ - Seconds(std::chrono::steady_clock::now() - started_at_).count();
}

bool Backoff::pause(std::optional<double> retry_after) {
  const double spare = seconds_left() - retry_after.value_or(0);
  if (spare < kFirstPause) return false;
  std::random_device random;
  const double jitter = std::uniform_real_distribution(0.5, 1.0)(random);
  double left = retry_after.value_or(0) + jitter * std::min(longest_pause_, spare / 2 + kFirstPause / 2);
  longest_pause_ = std::min(2 * longest_pause_, kLongestPause);
  while (left > 0) {
    if (check_) check_();
    std::this_thread::sleep_for(Seconds(std::min(left, kBetweenChecks)));
    left -= kBetweenChecks;
  }
  return true;
}

bool is_transient(int status) { return status == 408 || status == 429 || (status >= 500 && status != 501); }

}  // namespace dsec::web
