#include "node/start.h"

#include <cmath>

#include "codec/json.h"
#include "telemetry/telemetry.h"

namespace dsec::node {

void Start::move_to(std::optional<Stage> stage) {
  passed_ = stages();
  stage_ = stage;
  stage_began_ = Clock::now();
}

void Start::break_off() {
  passed_ = stages();
  stage_began_.reset();
}

Start::Seconds Start::stages() const {
  Seconds all = passed_;
  if (stage_ && stage_began_)
    all.at(static_cast<size_t>(*stage_)) = telemetry::rounded_seconds(Clock::now() - *stage_began_);
  return all;
}

double Start::seconds() const {
  double sum = 0;
  for (const std::optional<double>& each : stages()) sum += each.value_or(0);
  return std::round(sum * 1e6) / 1e6;
}

boost::json::object Start::to_json() const {
  boost::json::object object;
  object["request_id"] = request_id_.empty() ? nullptr : codec::as_text(request_id_);
  object["seconds"] = seconds();
  boost::json::object& passed = object["stages"].emplace_object();
  for (size_t index = 0; const std::optional<double>& each : stages()) {
    if (each) passed[kStageNames.at(index)] = *each;
    ++index;
  }
  object["stage"] = stage_ ? codec::as_text(kStageNames.at(static_cast<size_t>(*stage_))) : nullptr;
  object["hindrance"] = hindrance_.empty() ? nullptr : codec::as_text(hindrance_);
  return object;
}

Start Start::from_json(const boost::json::object& object) {
  Start start(codec::field_or<std::string>(object, "request_id", {}));
  start.hindrance_ = codec::field_or<std::string>(object, "hindrance", {});
  start.stage_.reset();
  start.stage_began_.reset();
  for (size_t index = 0; index < kStageNames.size(); ++index) {
    if (const boost::json::value* const each =
            object.at("stages").as_object().if_contains(kStageNames.at(index)))
      start.passed_.at(index) = each->to_number<double>();
    if (object.at("stage") == kStageNames.at(index)) start.stage_ = static_cast<Stage>(index);
  }
  return start;
}

}  // namespace dsec::node
