#pragma once

#include <string>
#include <string_view>
#include <vector>

// A US keyboard, in QEMU's names for its keys. These throw Code::invalid_argument for what it lacks.
namespace dsec::node {

using Keys = std::vector<std::string>;  // To be pressed in this order.

std::vector<Keys> keys_for_text(std::string_view text);

// Such as "ctrl+shift+Tab". Names are those of xdotool, PyAutoGUI and browsers, in any letter case.
Keys keys_of_chord(std::string_view chord);

}  // namespace dsec::node
