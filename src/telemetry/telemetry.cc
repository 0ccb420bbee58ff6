#include "telemetry/telemetry.h"

#include <fmt/format.h>
#include <prometheus/histogram.h>

#include "codec/json.h"

namespace dsec::telemetry {
namespace {

// A client that has left gets that code too, and one that is there tries again.
bool is_passing(Code code) { return code == Code::unavailable; }

}  // namespace

double rounded_seconds(std::chrono::steady_clock::duration time) {
  return static_cast<double>(std::chrono::round<std::chrono::microseconds>(time).count()) / 1e6;
}

Timings::Timings(prometheus::Registry& registry, const std::string& name, const char* help, const char* label)
    : family_(prometheus::BuildHistogram().Name(name).Help(help).Register(registry)), label_(label) {}

void Timings::observe(std::string_view value, double seconds) {
  auto found = histograms_.find(value);
  if (found == histograms_.end()) {
    const std::vector<double> bounds{0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 60, 300};
    found = histograms_.emplace(value, &family_.Add({{label_, std::string(value)}}, bounds)).first;
  }
  found->second->Observe(seconds);
}

Telemetry::Telemetry(const LogSettings& settings, std::string prefix)
    : events(settings),
      prefix_(std::move(prefix)),
      request_times_(registry, prefix_ + "request_seconds", "How long calls took, failed ones too.",
                     "route") {}

void Telemetry::note(const Answered& call) {
  const double seconds = rounded_seconds(std::chrono::steady_clock::now() - call.began);
  const std::string route = fmt::format("{} /{}", call.method, call.route);
  const std::optional<Error>& failure = call.failure;
  ++requests_;
  request_times_.observe(route, seconds);
  if (failure) ++errors_[{route, failure->code(), failure->fault()}];

  const bool is_ours = failure && !is_passing(failure->code()) && failure->fault() == Fault::platform;
  const Level level = is_ours ? Level::warning : Level::debug;
  if (!events.wants(level)) return;
  // People give a token's secret in place of its id.
  const bool shows_subject = !call.subject.empty() && !call.route.starts_with("v1/tokens");
  boost::json::object fields{{"request_id", call.request_id},
                             {"route", route},
                             {"subject", shows_subject ? codec::as_text(call.subject) : nullptr},
                             {"principal", call.principal},
                             {"seconds", seconds}};
  if (failure) {
    fields["code"] = name_of(failure->code());
    fields["fault"] = name_of(failure->fault());
    fields["message"] = codec::as_text(failure->what());
  }
  events.write(level, failure ? "request.failed" : "request.answered", fields);
}

uint64_t Telemetry::failures(Fault fault) const {
  uint64_t total = 0;
  for (const auto& [kind, count] : errors_) {
    if (std::get<Fault>(kind) == fault && !is_passing(std::get<Code>(kind))) total += count;
  }
  return total;
}

Readings Telemetry::read() const {
  Readings readings;
  readings.add(prefix_ + "build_info", "Always 1.", 1, {{"version", DSEC_VERSION}});
  readings.add("process_start_time_seconds", "When the daemon started.", started_at);
  readings.add_process();
  readings.add(prefix_ + "dropped_log_lines_total", "Lines that the log's reader was too slow for.",
               events.dropped());
  for (const Fault fault : {Fault::platform, Fault::request, Fault::sandbox}) {
    readings.add(prefix_ + "failures_total", "Calls that failed with any code but unavailable.",
                 failures(fault), {{"fault", std::string(name_of(fault))}});
  }
  for (const auto& [kind, count] : errors_) {
    const auto& [route, code, fault] = kind;
    readings.add(
        prefix_ + "request_errors_total", "Calls that failed.", count,
        {{"route", route}, {"code", std::string(name_of(code))}, {"fault", std::string(name_of(fault))}});
  }
  readings.add(registry.Collect());
  return readings;
}

}  // namespace dsec::telemetry
