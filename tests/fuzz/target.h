#pragma once

#include <algorithm>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/fd.h"

// Each fuzz target defines these first two functions, and driver.cc gives them to libFuzzer.
namespace dsec::fuzz {

// Whether the parser took the input. An exception that leaves this is a finding.
bool examine(std::string_view input);

// Each must be taken, or the checks behind the parser might never run.
std::vector<std::string> seeds();

[[noreturn]] void report(const char* property, const char* file, int line);

#define REQUIRE(...) ((__VA_ARGS__) ? void() : ::dsec::fuzz::report(#__VA_ARGS__, __FILE__, __LINE__))

// Null if `parse` throws an Error with one of those codes.
template <typename Parse>
auto unless_refused(std::initializer_list<Code> codes, Parse parse) -> std::optional<decltype(parse())> {
  try {
    return parse();
  } catch (const Error& error) {
    if (std::ranges::count(codes, error.code()) == 0) throw;
    return std::nullopt;
  }
}

template <typename Action>
bool succeeds(std::initializer_list<Code> codes, Action action) {
  return unless_refused(codes, [&] { return action(), true; }).has_value();
}

inline bool has_any(std::string_view text, std::string_view letters) {
  return text.find_first_of(letters) != std::string_view::npos;
}

inline bool has_nul(std::string_view text) { return has_any(text, {"", 1}); }

// Removes the first line from `text`.
std::string_view take_line(std::string_view& text);

Fd file_of(std::string_view contents);  // In memory.
std::string waiting_in(int socket);     // All that can be read now.

}  // namespace dsec::fuzz
