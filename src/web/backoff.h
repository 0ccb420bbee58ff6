#pragma once

#include <chrono>
#include <optional>

#include "web/client.h"

namespace dsec::web {

// Paces the tries of one call. Pauses are random, and double from about 50 ms to at most 5 s.
class Backoff {
 public:
  explicit Backoff(double patience_seconds, Check check = {});

  // Sleeps, for at least the seconds that a server asked for. False, at once, if that would leave no time
  // for another try.
  bool pause(std::optional<double> retry_after = std::nullopt);

  void restart();  // After headway.
  double seconds_left() const;

 private:
  double patience_;
  Check check_;
  std::chrono::steady_clock::time_point started_at_;
  double longest_pause_ = 0;
};

// Whether the status says that the same request may succeed later.
bool is_transient(int status);

}  // namespace dsec::web
