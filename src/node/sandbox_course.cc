// The part of Sandbox that keeps its Course.

#include <spdlog/spdlog.h>

#include "node/sandbox.h"

namespace dsec::node {

using async::Task;

// The record goes first, so that no caller sees what a restart would undo.
Task<> Sandbox::change_course(const std::function<void(Course&)>& change) {
  co_await wait_until_running(async::kForever);
  const async::Turnstile::Place turn = co_await course_turns_.enter();
  Course course = record_.course;
  change(course);
  co_await services_.record_writes.run([&] { services_.records.set_course(record_.id, course); });
  take_course(std::move(course));
}

Task<> Sandbox::note_in_course(const std::function<void(Course&)>& change) {
  const async::Turnstile::Place turn = co_await course_turns_.enter();
  Course course = record_.course;
  change(course);
  try {
    co_await services_.record_writes.run([&] { services_.records.set_course(record_.id, course); });
  } catch (const Error& error) {
    spdlog::warn("the record of {} is out of date: {}", record_.id, error.what());
  }
  take_course(std::move(course));
}

void Sandbox::take_course(Course course) {
  record_.course = std::move(course);
  announce_change();
  if (exit_) exit_->wake(async::Ready::to_read);
}

void Sandbox::announce_change() {
  for (async::Event* const listener : listeners) listener->set();
}

async::Duration Sandbox::time_to_deadline() const {
  if (!record_.course.deadline || is_paused()) return async::kForever;
  return async::from_seconds(record_.course.deadline->at - unix_now());
}

Task<> Sandbox::meet_deadline() {
  if (!record_.course.deadline.value().pauses) co_return end(EndReason::expired, "its deadline had come");
  constexpr double kSecondsToNextTry = 5;
  const double met = record_.course.deadline->at;
  try {
    co_await pause();
  } catch (const Error& error) {
    if (!record_.end) spdlog::warn("{} at its deadline: {}", record_.id, error.what());
  }
  const std::function<void(Course&)> settle = [this, met](Course& course) {
    if (!course.deadline || course.deadline->at != met) return;
    course.deadline->at = unix_now() + kSecondsToNextTry;
    if (is_paused()) course.deadline.reset();
  };
  co_await note_in_course(settle);
}

// A trainer that was preempted for an hour must not find its sandboxes gone as it resumes them. This comes
// before each pause and each resume.
Task<> Sandbox::stand_deadline_still() {
  const std::function<void(Course&)> note = [this](Course& course) {
    if (!course.deadline) return;
    const double now = unix_now();
    const double since = std::exchange(course.deadline->stood_since, now);
    if (is_paused()) course.deadline->at += now - since;
  };
  if (record_.course.deadline) co_await note_in_course(note);
}

void Sandbox::end_if_spent() {
  const Course& course = record_.course;
  if (record_.spec.stops_with_main && course.main && course.main->ended_at && activities_ == 0 &&
      !services_.stopping.stop_requested())
    end(EndReason::requested, "its main process had ended");
}

}  // namespace dsec::node
