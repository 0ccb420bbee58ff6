#pragma once

#include <boost/json/value.hpp>
#include <list>
#include <optional>
#include <string>

#include "base/error.h"
#include "node/spec.h"

namespace dsec::node {

struct Deadline {
  double at = 0;           // Unix seconds.
  bool pauses = false;     // Otherwise it stops.
  double stood_since = 0;  // While the sandbox is paused: from when `at` is to be put off.
};

// The latest run of a sandbox's main process.
struct MainRun {
  int64_t number = 0;  // From 1.
  int32_t pid = 0;
  double started_at = 0;
  std::optional<double> ended_at;  // Then it has one of the next two.
  std::optional<wire::Exit> exit;
  std::optional<Error> error;

  std::string process() const { return "main-" + std::to_string(number); }
};

// The part of a sandbox's record that callers change while it lives. Forks begin without.
struct Course {
  Strings notes;
  std::optional<Deadline> deadline;
  std::optional<MainRun> main;

  bool main_is_running() const { return main && !main->ended_at; }
};

void validate_notes(const Strings& notes);
Deadline deadline_after(double seconds, std::string_view action);

boost::json::value stored_form_of(const Course& course);
Course course_from(const boost::json::value& stored);

// Notes that are only in memory. The oldest make room.
class PassingNotes {
 public:
  void put(const std::string& name, std::string text);
  const std::string* find(const std::string& name) const;
  void remove(const std::string& name);

 private:
  std::list<std::pair<std::string, std::string>> notes_;
  size_t bytes_ = 0;
};

}  // namespace dsec::node
