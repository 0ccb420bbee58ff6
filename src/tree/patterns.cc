#include "tree/patterns.h"

#include <fnmatch.h>

#include <algorithm>
#include <cstdint>
#include <ranges>

#include "base/error.h"
#include "base/text.h"
#include "tree/path.h"

namespace dsec::tree {
namespace {

using Names = std::vector<std::string>;

// A bit for each count of a pattern's names that the path so far may have used up.
using Progress = uint64_t;
constexpr size_t kMostNames = 62;

Names names_of(std::string_view pattern) {
  if (pattern.size() > kLongestPath || pattern.find('\0') != std::string_view::npos)
    throw Error(Code::invalid_argument, "the pattern " + quote(pattern) + " has over 4,095 bytes, or a NUL");
  Names names;
  for (const std::string_view name : split(pattern, '/')) {
    if (name == ".." && !names.empty()) {
      names.pop_back();
    } else if (name.starts_with("**") && name != "**") {
      names.insert(names.end(), {"**", std::string(name)});
    } else if (!name.empty() && name != ".") {
      names.emplace_back(name);
    }
  }
  if (!names.empty() && names.back() == "**") names.back() = "*";
  if (names.size() > kMostNames)
    throw Error(Code::limit_exceeded, "the pattern " + quote(pattern) + " has over 62 names");
  return names;
}

// Stops as soon as the whole pattern has matched.
Progress follow(const Names& names, std::string_view path) {
  Progress progress = 1;
  while (!path.empty() && progress != 0 && progress >> names.size() == 0) {
    const std::string_view name = path.substr(0, path.find('/'));
    path.remove_prefix(std::min(path.size(), name.size() + 1));
    Progress next = 0;
    for (size_t used = 0; used < names.size(); ++used) {
      const Progress bit = Progress{1} << used;
      if ((progress & bit) == 0) continue;
      if (names[used] == "**") {
        next |= bit;
        progress |= bit << 1;
      } else if (name_matches(names[used], name)) {
        next |= bit << 1;
      }
    }
    progress = next;
  }
  return progress;
}

}  // namespace

bool has_wildcard(std::string_view pattern) {
  return std::ranges::any_of(pattern, [](char c) { return c == '*' || c == '?' || c == '[' || c == '\\'; });
}

std::string pattern_for(std::string_view normal_path) {
  std::string pattern = "/";
  for (const char byte : normal_path) pattern.append(has_wildcard({&byte, 1}) ? "\\" : "").push_back(byte);
  return pattern;
}

bool name_matches(const std::string& pattern, std::string_view name) {
  return has_wildcard(pattern) ? ::fnmatch(pattern.c_str(), std::string(name).c_str(), 0) == 0
                               : pattern == name;
}

Patterns::Patterns(const std::vector<std::string>& patterns) {
  if (patterns.size() > kMost) throw Error(Code::limit_exceeded, "there are over 10,000 patterns");
  for (const std::string_view pattern : patterns) {
    const bool is_exception = pattern.starts_with('!');
    Names names = names_of(is_exception ? trim(pattern.substr(1)) : pattern);
    if (names.empty() && pattern.ends_with('/')) names = {"*"};
    if (!names.empty()) patterns_.push_back({std::move(names), is_exception});
  }
}

Patterns Patterns::of_ignore_file(std::string_view text) {
  if (text.find('\0') != std::string_view::npos)
    throw Error(Code::invalid_argument,
                "the .dockerignore holds a NUL byte; if it is in UTF-16, save it as UTF-8");
  std::vector<std::string> patterns;
  for (const std::string_view line : split(without_bom(text), '\n')) {
    // Docker takes no pattern for the root itself.
    if (!line.starts_with('#') && trim(line).find_first_not_of("./") != std::string_view::npos)
      patterns.emplace_back(trim(line));
  }
  return Patterns(patterns);
}

Patterns Patterns::of_absolute(std::string_view field, const std::vector<std::string>& patterns) {
  for (const std::string_view pattern : patterns) {
    const std::string_view path = pattern.substr(pattern.starts_with('!') ? 1 : 0);
    if (path.starts_with('/') || path.starts_with("**")) continue;
    throw Error(Code::invalid_argument, "each pattern of " + std::string(field) +
                                            " must begin with '/', or with '**/' for any directory, not " +
                                            quote(pattern));
  }
  return Patterns(patterns);
}

bool Patterns::covers(std::string_view path) const {
  for (const Pattern& pattern : patterns_ | std::views::reverse) {
    if (follow(pattern.names, path) >> pattern.names.size() != 0) return !pattern.is_exception;
  }
  return false;
}

std::vector<std::string> Patterns::prune(std::string_view directory, std::vector<std::string> names) const {
  std::erase_if(names, [&](const std::string& name) {
    const std::string child = join(directory, name);
    return covers(child) && !may_spare_below(child);
  });
  return names;
}

bool Patterns::may_cover_within(std::string_view directory) const {
  for (const Pattern& pattern : patterns_ | std::views::reverse) {
    const Progress progress = follow(pattern.names, directory);
    if (pattern.is_exception && progress >> pattern.names.size() != 0) return false;
    if (!pattern.is_exception && progress != 0) return true;
  }
  return false;
}

bool Patterns::may_spare_below(std::string_view directory) const {
  return std::ranges::any_of(patterns_, [&](const Pattern& pattern) {
    return pattern.is_exception && follow(pattern.names, directory) != 0;
  });
}

}  // namespace dsec::tree
