#pragma once

#include "node/record.h"
#include "telemetry/telemetry.h"

namespace dsec::node {

// Counts the starts and ends of a node's sandboxes, and gives each a line of the log.
class Tally {
 public:
  struct Totals {
    uint64_t starts = 0;
    std::map<Code, uint64_t> failed_starts;
    std::array<double, kStageNames.size()> stage_seconds{};  // Of failed starts too.
    std::array<uint64_t, kEndReasons.size()> ends{};
  };

  explicit Tally(telemetry::Telemetry& telemetry);

  void note_start(const Record& record);
  void note_failed_start(const Record& record, const Error& why);
  void note_end(const Record& record);

  const Totals& totals() const { return totals_; }

 private:
  void count_stages(const Start& start);

  const telemetry::Events& events_;
  telemetry::Timings start_times_;
  telemetry::Timings stage_times_;
  Totals totals_;
};

}  // namespace dsec::node
