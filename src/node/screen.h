#pragma once

#include <optional>
#include <string>
#include <vector>

#include "node/call.h"
#include "wire/input.h"

// A full VM's screen, keyboard and mouse. They need no agent.
namespace dsec::node {

// One thing that a person does. docs/openapi.yaml says which fields each action takes.
struct InputSpec {
  std::string action;
  std::optional<std::string> id;
  std::optional<std::string> text;
  std::optional<std::string> keys;  // A chord: to press, or to hold during an action of the mouse.
  std::optional<int64_t> x;
  std::optional<int64_t> y;
  std::optional<int64_t> to_x;
  std::optional<int64_t> to_y;
  std::optional<std::string> button;
  std::optional<int64_t> count;
  std::optional<int64_t> down;
  std::optional<int64_t> right;
};

std::vector<wire::Step> steps_of(const InputSpec& spec);  // Throws unless all of it can be done.

async::Task<> send_input(Call& call, const InputSpec& spec);
async::Task<std::string> take_screenshot(Call& call);  // A PNG.

}  // namespace dsec::node
