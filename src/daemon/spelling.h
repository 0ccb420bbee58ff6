#pragma once

#include <string_view>

namespace dsec::daemon {

// The share of letters that differ, or 1 unless that is a slip of the hand or one word holds the other.
double unlikeness(std::string_view one, std::string_view other);

}  // namespace dsec::daemon
