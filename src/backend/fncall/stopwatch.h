#pragma once

#include <optional>
#include <random>

namespace dsec::backend {

// The time that a program is charged with: its wall time, less what it has spent waiting for a core. So a
// busy node makes it late, and never wrong. All times are seconds since its start.
//
// What it does is sampled at random moments. If it is computing then, it is charged for the CPU time that it
// has had since the last look, and otherwise for all the time since. It is due one core, or those of its
// limit that it has threads for.
class Stopwatch {
 public:
  struct Sample {
    size_t computing = 0;  // Threads that have a core, or wait for one.
    bool waits_for_disk = false;
    std::optional<double> cpu_seconds;  // Without them, all of the time counts.
  };

  Stopwatch(double timeout, std::optional<double> cores_limit);

  void look(double now, const Sample& sample);

  double next_look() const { return next_look_; }
  bool has_run_out() const { return charged_ >= timeout_; }
  bool is_starved() const;  // It has waited so long that the call should fail instead.
  bool is_resting() const { return looks_at_rest_ >= 2; }

 private:
  void plan_next_look();

  double timeout_;
  double cores_;
  double disk_grace_;  // A program can feign waiting for a disk, so only this much is forgiven.
  double charged_ = 0;
  double looked_at_ = 0;
  double cpu_seconds_ = 0;
  double next_look_ = 0;
  int looks_at_rest_ = 0;
  std::minstd_rand jitter_;
};

}  // namespace dsec::backend
