#include "node/screen.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <map>

#include "base/text.h"
#include "node/descriptor_call.h"
#include "node/keys.h"

namespace dsec::node {
namespace {

using StepKind = wire::Step::Kind;

constexpr size_t kMostTypedBytes = 10'000;
constexpr int64_t kMostWheelClicks = 1000;
constexpr int64_t kFarthestPixel = 32767;
constexpr int64_t kMovesInDrag = 8;  // Toolkits begin a drag only after some motion.

void require_fitting_fields(const InputSpec& spec) {
  // What each needs, and what else it takes.
  static const std::map<std::string_view, std::pair<std::string_view, std::string_view>> kActions{
      {"type", {"text", ""}},
      {"press", {"keys", "count"}},
      {"key_down", {"keys", ""}},
      {"key_up", {"keys", ""}},
      {"move", {"x y", ""}},
      {"click", {"", "x y button count keys"}},
      {"mouse_down", {"", "x y button"}},
      {"mouse_up", {"", "x y button"}},
      {"drag", {"to_x to_y x y", "button keys"}},
      {"scroll", {"", "x y down right keys"}}};
  const auto found = kActions.find(spec.action);
  if (found == kActions.end())
    throw Error(Code::invalid_argument, "there is no action " + quote(spec.action));
  const auto check_field = [&](std::string_view name, const auto& field) {
    const bool is_needed = std::ranges::count(split(found->second.first, ' '), name) > 0;
    const bool is_taken = is_needed || std::ranges::count(split(found->second.second, ' '), name) > 0;
    if (field ? !is_taken : is_needed)
      throw Error(Code::invalid_argument,
                  fmt::format("{} {} {}", spec.action, field ? "takes no" : "needs", name));
  };
  check_field("text", spec.text);
  check_field("keys", spec.keys);
  check_field("x", spec.x);
  check_field("y", spec.y);
  check_field("to_x", spec.to_x);
  check_field("to_y", spec.to_y);
  check_field("button", spec.button);
  check_field("count", spec.count);
  check_field("down", spec.down);
  check_field("right", spec.right);
  if (spec.x.has_value() != spec.y.has_value())
    throw Error(Code::invalid_argument, "give both x and y, or neither");
}

class Script {
 public:
  void add(StepKind kind, Keys names) { steps.push_back({kind, std::move(names)}); }

  // One by one, since the keyboard's queue holds 16 bytes.
  void hold(const Keys& keys) {
    for (const std::string& key : keys) add(StepKind::key_down, {key});
  }
  void release(const Keys& keys) {
    for (auto key = keys.rbegin(); key != keys.rend(); ++key) add(StepKind::key_up, {*key});
  }
  void move(int64_t x, int64_t y) {
    require_range<int64_t>("x", x, 0, kFarthestPixel);
    require_range<int64_t>("y", y, 0, kFarthestPixel);
    steps.push_back({StepKind::move, {}, static_cast<uint32_t>(x), static_cast<uint32_t>(y)});
  }
  void click(const std::string& button, int64_t count) {
    for (; count > 0; --count) {
      add(StepKind::button_down, {button});
      add(StepKind::button_up, {button});
    }
  }
  void turn_wheel(std::string_view field, int64_t clicks) {
    require_range(field, clicks, -kMostWheelClicks, kMostWheelClicks);
    click(clicks < 0 ? "wheel-up" : "wheel-down", std::abs(clicks));
  }

  std::vector<wire::Step> steps;
};

void drag(Script& script, const InputSpec& spec, const std::string& button) {
  const auto between = [](int64_t from, int64_t to, int64_t part) {
    return from + (to - from) * part / kMovesInDrag;
  };
  require_range<int64_t>("to_x", spec.to_x.value(), 0, kFarthestPixel);
  require_range<int64_t>("to_y", spec.to_y.value(), 0, kFarthestPixel);
  script.add(StepKind::button_down, {button});
  for (int64_t part = 1; part <= kMovesInDrag; ++part)
    script.move(between(spec.x.value(), *spec.to_x, part), between(spec.y.value(), *spec.to_y, part));
  script.add(StepKind::button_up, {button});
}

// The tablet has one wheel. Programs take that for sideways while shift is down.
void scroll(Script& script, const InputSpec& spec) {
  script.turn_wheel("down", spec.down.value_or(0));
  if (spec.right.value_or(0) == 0) return;
  script.hold({"shift"});
  script.turn_wheel("right", spec.right.value_or(0));
  script.release({"shift"});
}

void require_screen(Call& call) {
  if (!call.sandbox().record().spec.computer) throw Error(Code::unsupported, "only a full VM has a screen");
}

// A guest that waits for the store looks only as if its programs had hung.
void require_disk(Call& call, async::Clock::time_point began) {
  call.sandbox().layers.check_since(began - backend::kCutCallsHindsight);
}

}  // namespace

std::vector<wire::Step> steps_of(const InputSpec& spec) {
  require_fitting_fields(spec);
  const std::string& action = spec.action;
  const std::string button = spec.button.value_or("left");
  require_one_of("button", button, {"left", "middle", "right"});
  const int64_t count = spec.count.value_or(1);
  require_range<int64_t>("count", count, 1, 1000);
  const std::string text = spec.text.value_or("");
  require_at_most("text", text.size(), kMostTypedBytes, "bytes");

  Script script;
  Keys held = spec.keys ? keys_of_chord(*spec.keys) : Keys();
  std::vector<Keys> strokes = keys_for_text(text);
  if (action == "press") {
    strokes.assign(count, {held.back()});
    held.pop_back();
  }
  if (spec.x) script.move(*spec.x, spec.y.value());
  if (action != "key_up") script.hold(held);
  for (Keys& keys : strokes) script.add(StepKind::stroke, std::move(keys));
  if (action == "click") script.click(button, count);
  if (action == "mouse_down") script.add(StepKind::button_down, {button});
  if (action == "mouse_up") script.add(StepKind::button_up, {button});
  if (action == "drag") drag(script, spec, button);
  if (action == "scroll") scroll(script, spec);
  if (action != "key_down") script.release(held);
  return std::move(script.steps);
}

async::Task<> send_input(Call& call, const InputSpec& spec) {
  require_screen(call);
  const auto began = async::Clock::now();
  const std::string request = wire::encode(wire::Input{name_or_random("id", spec.id), steps_of(spec)});
  const Attempt attempt{.type = wire::Type::input};
  co_await call.begin(attempt, request);
  co_await call.await_done();
  require_disk(call, began);
}

async::Task<std::string> take_screenshot(Call& call) {
  require_screen(call);
  const auto began = async::Clock::now();
  const Attempt attempt{.type = wire::Type::screenshot};
  co_await call.prepare(attempt);
  DescriptorCall keeper(call);
  auto asking = keeper.ask(wire::Type::screenshot, {});
  const DescriptorCall::Reply reply = co_await std::move(asking);
  if (reply.failure) throw Error(*reply.failure);
  require_disk(call, began);
  co_return backend::read_screenshot(reply.descriptor.get());
}

}  // namespace dsec::node
