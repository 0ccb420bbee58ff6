#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

// A Dockerfile's text, cut into instructions as BuildKit cuts it. Mistakes are Code::invalid_dockerfile.
namespace dsec::dockerfile {

struct Flag {
  std::string name;  // Without the dashes.
  std::optional<std::string> value;
};

struct Heredoc {
  std::string name;
  std::string content;  // Without the tabs that `<<-` drops.
  bool expands = true;  // Its name had no quotes.
};

struct Instruction {
  size_t line = 0;
  std::string name;  // In capitals.
  std::vector<Flag> flags;
  std::string text;                              // After the flags, with continued lines joined.
  std::optional<std::vector<std::string>> list;  // If the text is a JSON list of strings.
  std::vector<Heredoc> heredocs;
  std::string heredoc_lines;  // All of them, as they were written.

  const Flag* flag(std::string_view wanted) const;
  std::string title() const;  // On one short line.
};

struct Syntax {
  char escape = '\\';
  std::vector<Instruction> instructions;
};

Syntax parse_syntax(std::string_view text);

// Cuts at white space outside quotes. The words keep their quotes and escapes.
std::vector<std::string> split_words(std::string_view text, char escape);

// The first word, and the rest.
std::pair<std::string_view, std::string_view> split_first(std::string_view text);

std::optional<std::vector<std::string>> parse_list(std::string_view text);

inline Error mistake(std::string why) { return {Code::invalid_dockerfile, std::move(why)}; }

}  // namespace dsec::dockerfile
