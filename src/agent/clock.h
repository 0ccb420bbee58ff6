#pragma once

#include <chrono>
#include <optional>

namespace dsec::agent {

// The time that the sandbox has had: it stands still during a pause.
class Clock {
 public:
  using Host = std::chrono::steady_clock;
  using duration = Host::duration;
  using time_point = std::chrono::time_point<Clock, duration>;

  static Host::time_point host_now() { return Host::now() + skew_; }
  static time_point now() { return time_point(stopped_at_.value_or(host_now()).time_since_epoch() - lost_); }

  // Of a moment since the last start.
  static Host::time_point on_host(time_point time) {
    return Host::time_point(time.time_since_epoch() + lost_);
  }

  static bool is_stopped() { return stopped_at_.has_value(); }
  static void stop() { stopped_at_ = stopped_at_.value_or(host_now()); }
  static void start() {
    if (stopped_at_) lost_ += host_now() - *stopped_at_;
    stopped_at_.reset();
  }

  // By how much the host's clock is ahead of a guest kernel's. No timeout moves with it.
  static void set_skew(duration skew) {
    if (!stopped_at_) lost_ += skew - skew_;
    skew_ = skew;
  }

 private:
  static inline duration skew_{};
  static inline std::optional<Host::time_point> stopped_at_;
  static inline duration lost_{};
};

}  // namespace dsec::agent
