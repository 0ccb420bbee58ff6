#include "node/tally.h"

#include <boost/json/value_from.hpp>
#include <cmath>

#include "codec/json.h"
#include "iam/names.h"

namespace dsec::node {
namespace {

using telemetry::Level;

boost::json::object fields_naming(const Record& record) {
  return {{"sandbox", record.id},
          {"project", iam::shown(record.owner.project)},
          {"job", boost::json::value_from(record.spec.job)}};
}

boost::json::object fields_of_start(const Record& record) {
  boost::json::object fields = fields_naming(record);
  fields["backend"] = record.spec.backend;
  fields["image"] = codec::as_text(record.spec.container_image);
  for (auto start = record.start.value().to_json(); auto& field : start)
    fields[field.key()] = std::move(field.value());
  return fields;
}

}  // namespace

Tally::Tally(telemetry::Telemetry& telemetry)
    : events_(telemetry.events),
      start_times_(telemetry.registry, "dsec_start_seconds", "How long sandboxes took to start.", "backend"),
      stage_times_(telemetry.registry, "dsec_start_stage_seconds",
                   "How long starts spent in each stage, failed ones too.", "stage") {}

void Tally::count_stages(const Start& start) {
  const Start::Seconds stages = start.stages();
  for (size_t index = 0; index < stages.size(); ++index) {
    const std::optional<double>& seconds = stages.at(index);
    if (!seconds) continue;
    totals_.stage_seconds.at(index) += *seconds;
    stage_times_.observe(kStageNames.at(index), *seconds);
  }
}

void Tally::note_start(const Record& record) {
  ++totals_.starts;
  start_times_.observe(record.spec.backend, record.start.value().seconds());
  count_stages(record.start.value());
  if (events_.wants(Level::info)) events_.write(Level::info, "sandbox.started", fields_of_start(record));
}

void Tally::note_failed_start(const Record& record, const Error& why) {
  ++totals_.failed_starts[why.code()];
  count_stages(record.start.value());
  boost::json::object fields = fields_of_start(record);
  fields["code"] = name_of(why.code());
  fields["message"] = codec::as_text(why.what());
  events_.write(Level::info, "sandbox.start_failed", fields);
}

void Tally::note_end(const Record& record) {
  const End& end = record.end.value();
  ++totals_.ends.at(static_cast<size_t>(end.reason));
  const Level level = end.reason == EndReason::lost ? Level::warning : Level::info;
  if (!events_.wants(level)) return;
  boost::json::object fields = fields_naming(record);
  fields["reason"] = name_of(end.reason);
  fields["message"] = codec::as_text(end.message);
  fields["lived_seconds"] = std::round((end.at - record.created_at) * 1000) / 1000;
  fields["cpu_seconds"] = boost::json::value_from(end.cpu_seconds);
  fields["peak_memory_bytes"] = boost::json::value_from(end.peak_memory_bytes);
  events_.write(level, "sandbox.ended", fields);
}

}  // namespace dsec::node
