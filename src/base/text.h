#pragma once

#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace dsec {

// Keeps empty pieces.
std::vector<std::string_view> split(std::string_view text, char separator);

std::string_view trim(std::string_view text);  // Of ASCII's white space.
std::string_view without_bom(std::string_view text);

std::string to_hex(std::string_view bytes);

// Hex digits of `bytes` bytes from the kernel's generator.
std::string random_hex(size_t bytes);

// Users' text for a message: in quotes, with control characters escaped, and cut when long.
std::string quote(std::string_view text);

// Null unless all of `text` is a number that fits.
template <typename Number>
std::optional<Number> parse_number(std::string_view text, [[maybe_unused]] int base = 10) {
  Number number{};
  const char* const last = text.data() + text.size();
  std::from_chars_result result{};
  if constexpr (std::is_floating_point_v<Number>) {
    result = std::from_chars(text.begin(), last, number);
  } else {
    result = std::from_chars(text.begin(), last, number, base);
  }
  if (result.ec != std::errc() || result.ptr != last) return std::nullopt;
  return number;
}

}  // namespace dsec
