#pragma once

#include <optional>
#include <string>

namespace dsec {

// By its number or its name, in any letter case and with or without "SIG".
std::optional<int> signal_named(std::string name);

}  // namespace dsec
