#pragma once

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

// What a full VM's keeper is to do with its keyboard and mouse. Keys and buttons have QEMU's names.
namespace dsec::wire {

struct Step {
  enum class Kind : uint8_t {
    stroke = 0,  // Presses the keys in order and lets go at once, so that none repeats.
    key_down = 1,
    key_up = 2,
    move = 3,
    button_down = 4,
    button_up = 5,
  };
  Kind kind = Kind::stroke;
  std::vector<std::string> names;
  uint32_t x = 0;  // In pixels.
  uint32_t y = 0;

  auto fields() { return std::tie(kind, names, x, y); }
};

struct Input {
  std::string id;  // One that comes again is not done again.
  std::vector<Step> steps;

  auto fields() { return std::tie(id, steps); }
};

}  // namespace dsec::wire
