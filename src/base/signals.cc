#include "base/signals.h"

#include <algorithm>
#include <csignal>
#include <cstring>

namespace dsec {

std::optional<int> signal_named(std::string name) {
  std::ranges::transform(name, name.begin(), [](unsigned char each) { return std::toupper(each); });
  if (name.starts_with("SIG")) name.erase(0, 3);
  for (int number = 1; number < NSIG; ++number) {
    const char* const known = ::sigabbrev_np(number);
    if (name == std::to_string(number) || (known != nullptr && name == known) ||
        (number >= SIGRTMIN && name == "RTMIN+" + std::to_string(number - SIGRTMIN)))
      return number;
  }
  return std::nullopt;
}

}  // namespace dsec
