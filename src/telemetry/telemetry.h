#pragma once

#include <prometheus/registry.h>

#include <chrono>
#include <map>
#include <optional>

#include "base/clock.h"
#include "base/error.h"
#include "telemetry/log.h"
#include "telemetry/readings.h"

namespace prometheus {
class Histogram;
}

namespace dsec::telemetry {

double rounded_seconds(std::chrono::steady_clock::duration time);  // To microseconds.

// Histograms of durations, from a millisecond to five minutes, for each value of one label.
class Timings {
 public:
  Timings(prometheus::Registry& registry, const std::string& name, const char* help, const char* label);

  void observe(std::string_view value, double seconds);

 private:
  prometheus::Family<prometheus::Histogram>& family_;
  const char* label_;
  std::map<std::string, prometheus::Histogram*, std::less<>> histograms_;
};

// A call that has been answered. No token and no query is in it, since those may be secret.
struct Answered {
  std::string_view request_id;
  std::string_view method;
  std::string_view route;    // Its pattern.
  std::string_view subject;  // What stood for the first `*`.
  std::string_view principal;
  std::chrono::steady_clock::time_point began;
  const std::optional<Error>& failure;
};

// What a node or a gateway tells its operator. docs/monitoring.md has the names. It lives on the loop's
// thread.
class Telemetry {
 public:
  Telemetry(const LogSettings& settings, std::string prefix);  // That of the names of its metrics.

  void note(const Answered& call);
  Readings read() const;

  uint64_t requests() const { return requests_; }
  uint64_t failures(Fault fault) const;

  const Events events;
  prometheus::Registry registry;
  const double started_at = unix_now();

 private:
  std::string prefix_;
  Timings request_times_;
  uint64_t requests_ = 0;
  std::map<std::tuple<std::string, Code, Fault>, uint64_t> errors_;  // By route.
};

}  // namespace dsec::telemetry
