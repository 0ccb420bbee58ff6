#include "vm/desk.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <sstream>

#include "base/text.h"
#include "vm/replies.h"

namespace dsec::vm {
namespace {

using namespace std::chrono_literals;
using Kind = wire::Step::Kind;

constexpr auto kForEachStep = 12ms;
constexpr auto kForButton = 40ms;  // libinput takes a change within 25 for the bouncing of a switch.
constexpr auto kLongestPause = 300ms;
constexpr auto kBetweenDeskLooks = 3ms;
constexpr auto kKeyboardsPatience = 10s;
constexpr size_t kMostJobs = 64;
constexpr size_t kRememberedJobs = 256;
constexpr uint32_t kTabletsSide = 32768;

bool is_of_keyboard(Kind kind) { return kind <= Kind::key_up; }

boost::json::object key_event(const std::string& name, bool is_down) {
  return {{"type", "key"}, {"data", {{"down", is_down}, {"key", {{"type", "qcode"}, {"data", name}}}}}};
}

// The lowest bit of the PS/2 controller's status says that it has a byte for the guest.
bool has_unread_keys(Monitor& monitor) {
  const std::string line(monitor.call("human-monitor-command", {{"command-line", "i /b 0x64"}}).as_string());
  return (parse_number<int>(split(trim(line), 'x').back(), 16).value_or(0) & 1) != 0;
}

}  // namespace

Fd take_screenshot(Machine& machine, const char* format) {
  machine.monitor().call("screendump",
                         {{"filename", path_of_fd(machine.scratch_file())}, {"format", format}});
  return machine.empty_scratch_file();
}

void Desk::take(Fd call, wire::Input input) {
  const auto past = std::ranges::find(finished_, input.id, [](const auto& each) { return each.first; });
  if (past != finished_.end())
    return past->second ? refuse(call.get(), *past->second) : reply(call.get(), wire::Type::done);
  auto job = std::ranges::find(jobs_, input.id, [](const Job& each) { return each.input.id; });
  if (job == jobs_.end() && jobs_.size() == kMostJobs)
    return refuse(call.get(),
                  {Code::limit_exceeded, fmt::format("at most {} inputs may wait for a VM", kMostJobs)});
  if (job == jobs_.end()) job = jobs_.insert(job, {std::move(input)});
  job->callers.push_back(std::move(call));
}

// From pixels to the tablet's units, by the screen as it is now.
void Desk::aim(wire::Input& input) {
  auto moves =
      input.steps | std::views::filter([](const wire::Step& step) { return step.kind == Kind::move; });
  if (moves.empty()) return;
  std::string header(32, '\0');
  read_full_at(take_screenshot(machine_, "ppm").get(), header, 0);
  uint64_t width = 0;
  uint64_t height = 0;
  std::istringstream(header.substr(2)) >> width >> height;
  // The others lie between these, and are not the caller's.
  for (const wire::Step& step : {moves.front(), moves.back()}) {
    if (step.x >= width || step.y >= height) {
      throw Error(Code::invalid_argument, fmt::format("({}, {}) is off the screen, which is {} by {}", step.x,
                                                      step.y, width, height));
    }
  }
  for (wire::Step& step : moves) {
    step.x = (step.x * kTabletsSide + kTabletsSide / 2) / width;  // The pixel's middle.
    step.y = (step.y * kTabletsSide + kTabletsSide / 2) / height;
  }
}

// Before a pause its programs get time too: at an input's end, so that the next finds the focus moved and the
// screen drawn; and between the keyboard and the mouse, whose events they may otherwise take in either order.
bool Desk::has_digested(bool is_before_pause) {
  if (!digesting_) return true;
  const std::chrono::nanoseconds given = since_step_.sample(machine_.qemu());
  if (given < least_for_step_ || (is_before_pause && given < kLongestPause && machine_.qemu().is_at_work()))
    return false;
  const bool is_behind = is_of_keyboard(*digesting_) && has_unread_keys(machine_.monitor());
  if (is_behind && given < kKeyboardsPatience) return false;
  digesting_.reset();
  if (!is_behind) return true;
  throw Error(Code::sandbox_interfered,
              "the guest takes no keys: it has hung, or has no driver for a PS/2 keyboard");
}

void Desk::perform(const wire::Step& step) {
  boost::json::array events;
  for (const std::string& name : step.names) {
    if (is_of_keyboard(step.kind)) {
      events.push_back(key_event(name, step.kind != Kind::key_up));
    } else {
      events.push_back(
          {{"type", "btn"}, {"data", {{"down", step.kind == Kind::button_down}, {"button", name}}}});
    }
  }
  if (step.kind == Kind::stroke) {
    for (auto name = step.names.rbegin(); name != step.names.rend(); ++name)
      events.push_back(key_event(*name, false));
  }
  if (step.kind == Kind::move) {
    for (const auto& [axis, value] : {std::pair("x", step.x), {"y", step.y}})
      events.push_back({{"type", "abs"}, {"data", {{"axis", axis}, {"value", value}}}});
  }
  machine_.monitor().call("input-send-event", {{"events", events}});
  digesting_ = step.kind;
  least_for_step_ =
      step.kind >= Kind::button_down && !step.names.at(0).starts_with("wheel") ? kForButton : kForEachStep;
  since_step_.restart();
  since_step_.sample(machine_.qemu());
}

void Desk::let_go(std::span<const wire::Step> undone) {
  for (const wire::Step& step : undone) {
    if (step.kind == Kind::key_up || step.kind == Kind::button_up) perform(step);
  }
  digesting_.reset();
}

void Desk::finish(const std::optional<Error>& failure) {
  for (const Fd& call : jobs_.front().callers)
    failure ? refuse(call.get(), *failure) : reply(call.get(), wire::Type::done);
  finished_.emplace_back(jobs_.front().input.id, failure);
  if (finished_.size() > kRememberedJobs) finished_.pop_front();
  jobs_.pop_front();
}

std::optional<Steady::time_point> Desk::tend() {
  while (!jobs_.empty() && Steady::now() >= look_at_) {
    Job& job = jobs_.front();
    try {
      const bool is_done = job.done == job.input.steps.size();
      if (has_digested(is_done || (digesting_ && is_of_keyboard(*digesting_) !=
                                                     is_of_keyboard(job.input.steps[job.done].kind)))) {
        if (is_done) {
          finish(std::nullopt);
          continue;
        }
        if (job.done == 0) aim(job.input);
        perform(job.input.steps[job.done++]);
      }
      look_at_ = Steady::now() + kBetweenDeskLooks;
    } catch (const Error& error) {
      machine_.throw_if_ended();
      if (job.done > 0) let_go(std::span(job.input.steps).subspan(job.done));
      finish(error);
    }
  }
  return jobs_.empty() ? std::nullopt : std::optional(look_at_);
}

}  // namespace dsec::vm
