#include "node/course.h"

#include <boost/json/value_from.hpp>

#include "base/clock.h"
#include "codec/json.h"

namespace dsec::node {
namespace {

constexpr size_t kMostNotes = 64;
constexpr size_t kMostNoteBytes = 256 * kKiB;
constexpr size_t kMostPassingNotes = 4096;
constexpr size_t kMostPassingBytes = 4 * kMiB;

boost::json::object stored_form_of(const MainRun& run) {
  boost::json::object object{{"number", run.number}, {"pid", run.pid}, {"started_at", run.started_at}};
  if (run.ended_at) object["ended_at"] = *run.ended_at;
  if (run.error) object["error"] = codec::object_of(*run.error);
  if (run.exit) {
    object["exit_code"] = run.exit->exit_code;
    object["outcome"] = static_cast<int>(run.exit->outcome);
    object["duration_us"] = run.exit->duration_us;
  }
  return object;
}

MainRun main_run_from(const boost::json::object& object) {
  MainRun run{.number = codec::field_or<int64_t>(object, "number", 0),
              .pid = codec::field_or(object, "pid", 0),
              .started_at = codec::field_or(object, "started_at", 0.0),
              .ended_at = codec::field_or<std::optional<double>>(object, "ended_at", {})};
  if (object.contains("error")) run.error = codec::error_from(object.at("error"));
  if (object.contains("exit_code")) {
    run.exit = wire::Exit{.exit_code = codec::field_or(object, "exit_code", 0),
                          .outcome = static_cast<wire::Outcome>(codec::field_or(object, "outcome", 0)),
                          .duration_us = codec::field_or<uint64_t>(object, "duration_us", 0)};
  }
  return run;
}

}  // namespace

void validate_notes(const Strings& notes) {
  require_at_most("notes", notes.size(), kMostNotes, "notes");
  size_t bytes = 0;
  for (const auto& [name, text] : notes) {
    validate_key(name, "a note's name");
    bytes += text.size();
  }
  require_at_most("notes", bytes, kMostNoteBytes, "bytes");
}

Deadline deadline_after(double seconds, std::string_view action) {
  if (seconds != 0) validate_seconds("lifetime", seconds);
  require_one_of("at_deadline", action, {"stop", "pause"});
  const double now = unix_now();
  return {now + seconds, action == "pause", now};
}

boost::json::value stored_form_of(const Course& course) {
  boost::json::object object;
  if (!course.notes.empty()) object["notes"] = boost::json::value_from(course.notes);
  if (course.deadline)
    object["deadline"] = {{"at", course.deadline->at},
                          {"pauses", course.deadline->pauses},
                          {"stood_since", course.deadline->stood_since}};
  if (course.main) object["main"] = stored_form_of(*course.main);
  return object;
}

Course course_from(const boost::json::value& stored) {
  const boost::json::object& object = stored.as_object();
  Course course{.notes = codec::field_or<Strings>(object, "notes", {})};
  if (const boost::json::value* const deadline = object.if_contains("deadline"))
    course.deadline = {deadline->at("at").to_number<double>(), deadline->at("pauses").as_bool(),
                       deadline->at("stood_since").to_number<double>()};
  if (const boost::json::value* const main = object.if_contains("main"))
    course.main = main_run_from(main->as_object());
  return course;
}

void PassingNotes::put(const std::string& name, std::string text) {
  validate_key(name, "a note's name");
  require_at_most("a passing note", text.size(), kMostPassingBytes, "bytes");
  remove(name);
  bytes_ += text.size();
  notes_.emplace_front(name, std::move(text));
  for (; notes_.size() > kMostPassingNotes || bytes_ > kMostPassingBytes; notes_.pop_back())
    bytes_ -= notes_.back().second.size();
}

const std::string* PassingNotes::find(const std::string& name) const {
  const auto found = std::ranges::find(notes_, name, &decltype(notes_)::value_type::first);
  return found == notes_.end() ? nullptr : &found->second;
}

void PassingNotes::remove(const std::string& name) {
  if (const std::string* const text = find(name)) bytes_ -= text->size();
  notes_.remove_if([&](const auto& note) { return note.first == name; });
}

}  // namespace dsec::node
