#pragma once

#include <array>
#include <boost/json/object.hpp>
#include <chrono>
#include <optional>
#include <string>

namespace dsec::node {

// Of a sandbox's start, in order. Their names are public and stored, and docs/monitoring.md explains them.
enum class Stage { checks, images, gpu, template_, queue, isolation, network, boot, record };
inline constexpr auto kStageNames = std::to_array<const char*>(
    {"checks", "images", "gpu", "template", "queue", "isolation", "network", "boot", "record"});

// Where the time of a start goes, or went.
class Start {
 public:
  using Clock = std::chrono::steady_clock;
  using Seconds = std::array<std::optional<double>, kStageNames.size()>;  // Null for a stage that it skipped.

  explicit Start(std::string request_id = {}) : request_id_(std::move(request_id)) {}  // Begins the checks.

  void enter(Stage stage) { move_to(stage); }
  void finish() { move_to(std::nullopt); }
  void break_off();  // It stays in its stage, whose time stands still.
  void note_hindrance(std::string hindrance) { hindrance_ = std::move(hindrance); }

  Seconds stages() const;  // With the one that it is in, so far.
  double seconds() const;

  boost::json::object to_json() const;  // As it is shown and stored.
  static Start from_json(const boost::json::object& object);

 private:
  void move_to(std::optional<Stage> stage);

  std::string request_id_;
  std::string hindrance_;  // What kept it in the queue, other than those before it.
  Seconds passed_;
  std::optional<Stage> stage_ = Stage::checks;
  std::optional<Clock::time_point> stage_began_ = Clock::now();  // Null once it is over.
};

}  // namespace dsec::node
