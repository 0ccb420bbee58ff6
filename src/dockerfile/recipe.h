#pragma once

#include <optional>
#include <string>
#include <vector>

#include "dockerfile/syntax.h"

namespace dsec::dockerfile {

struct Stage {
  Instruction from;
  std::string base;  // With variables still in it.
  std::string name;  // In lower case, or empty.
  std::vector<Instruction> steps;
};

// A Dockerfile whose every instruction and flag is known, and has the right form.
struct Recipe {
  char escape = '\\';
  std::vector<Instruction> arguments;  // Those before the first FROM.
  std::vector<Stage> stages;           // At least one.
};

// Throws Code::invalid_dockerfile, naming the line.
Recipe parse_recipe(std::string_view text);

// What an ONBUILD has left in an image.
Instruction parse_trigger(std::string_view text);

// Of ENV, LABEL or ARG, not yet expanded. Only an ARG may lack a value.
struct Assignment {
  std::string name;
  std::optional<std::string> value;
};
std::vector<Assignment> assignments_of(const Instruction& instruction, char escape);

// The JSON list, or else the words.
std::vector<std::string> words_of(const Instruction& instruction, char escape);

bool is_url(std::string_view source);

// A value such as "true" or "0". Null counts as true, as in a flag alone.
bool parse_truth(std::string_view what, const std::optional<std::string>& value);

int64_t parse_nanoseconds(std::string_view duration);  // As Go writes it: "1m30s".

}  // namespace dsec::dockerfile
