#include "dockerfile/expansion.h"

#include <fnmatch.h>

#include <cctype>
#include <clocale>

#include "base/text.h"
#include "base/units.h"
#include "dockerfile/syntax.h"

namespace dsec::dockerfile {
namespace {

constexpr size_t kLongestResult = kMiB;
constexpr size_t kDeepestNesting = 32;
constexpr size_t kLongestMatched = 256;  // Every part of it is tried.

// By characters and not by bytes, or a result could be no UTF-8, which an image's config must be.
bool fits(const std::string& pattern, const std::string& value, size_t at, size_t size) {
  const auto is_within_character = [&](size_t place) { return (value[place] & 0xc0) == 0x80; };
  if (is_within_character(at) || is_within_character(at + size)) return false;
  static const auto kUtf8 = ::newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  const std::string part = value.substr(at, size);
  const auto previous = ::uselocale(kUtf8);
  const bool is_match = ::fnmatch(pattern.c_str(), part.c_str(), 0) == 0;
  ::uselocale(previous);
  return is_match;
}

std::string cut(const std::string& value, const std::string& pattern, bool from_start, bool is_greedy) {
  for (size_t step = 0; step <= value.size(); ++step) {
    const size_t size = is_greedy ? value.size() - step : step;
    if (fits(pattern, value, from_start ? 0 : value.size() - size, size))
      return value.substr(from_start ? size : 0, value.size() - size);
  }
  return value;
}

std::string replace(const std::string& value, const std::string& pattern, const std::string& with, bool all) {
  std::string result;
  for (size_t at = 0; at < value.size() && result.size() <= kLongestResult;) {
    size_t size = value.size() - at;
    while (size > 0 && !fits(pattern, value, at, size)) --size;
    result += size == 0 ? value.substr(at, 1) : with;
    at += std::max<size_t>(size, 1);
    if (size > 0 && !all) return result + value.substr(at);
  }
  return result;
}

class Expander {
 public:
  Expander(std::string_view text, char escape, bool heeds_quotes, const Variables& variables)
      : whole_(text), left_(text), escape_(escape), heeds_quotes_(heeds_quotes), variables_(variables) {}

  // Takes `end` too. A pattern keeps its escapes.
  std::string until(std::optional<char> end, bool is_pattern = false) {
    if (++depth_ > kDeepestNesting) throw failure("nests variables over 32 deep");
    std::string result;
    while (end ? !take(*end) : !left_.empty()) {
      const char c = next(end.value_or(0));
      if (c == escape_) {
        if (is_pattern) result += '\\';
        if (!left_.empty()) result += next(0);
      } else if (c == '\'' && heeds_quotes_) {
        while (!take('\'')) result += next('\'');
      } else if (c == '"' && heeds_quotes_) {
        add_double_quoted(result);
      } else {
        add(result, c);
      }
    }
    --depth_;
    return result;
  }

 private:
  Error failure(const std::string& why) const { return mistake(quote(whole_) + " " + why); }

  bool take(char c) {
    const bool is_next = left_.starts_with(c);
    left_.remove_prefix(is_next ? 1 : 0);
    return is_next;
  }

  char next(char awaited) {
    if (left_.empty()) throw failure(std::string("lacks a closing ") + awaited);
    const char c = left_[0];
    left_.remove_prefix(1);
    return c;
  }

  void add(std::string& result, char c) {
    c == '$' ? result += substitution() : result += c;
    if (result.size() > kLongestResult) throw failure("grows past 1 MiB");
  }

  void add_double_quoted(std::string& result) {
    while (!take('"')) {
      const char c = next('"');
      if (c == escape_ && (left_.starts_with('"') || left_.starts_with('$') || left_.starts_with(escape_))) {
        result += next(0);
      } else {
        add(result, c);
      }
    }
  }

  std::string take_name() {
    const auto is = [&](int (*kind)(int)) {
      return !left_.empty() && kind(static_cast<unsigned char>(left_[0])) != 0;
    };
    std::string name;
    if (!left_.empty() && std::string_view("@*#?-$!").find(left_[0]) != std::string_view::npos)
      return {next(0)};
    const bool is_number = is(std::isdigit);
    while (is_number ? is(std::isdigit) : is(std::isalnum) || left_.starts_with('_')) name += next(0);
    return name;
  }

  std::string substitution() {
    const bool has_braces = take('{');
    const std::string name = take_name();
    if (name.empty()) return has_braces ? throw failure("has a ${ with no name") : "$";
    const std::optional<std::string> value = variables_(name);
    if (!has_braces || take('}')) return value.value_or("");

    const bool has_colon = take(':');
    const bool is_unset = !value || (has_colon && value->empty());
    const char modifier = next('}');
    if (modifier == '-' || modifier == '+' || modifier == '?') {
      const std::string word = until('}');
      if (modifier == '+') return is_unset ? "" : word;
      if (modifier == '?' && is_unset) throw mistake(name + ": " + (word.empty() ? "it must be set" : word));
      return is_unset ? word : *value;
    }
    if (has_colon || (modifier != '#' && modifier != '%' && modifier != '/'))
      throw failure("has a modifier that Dockerfiles lack");
    const bool is_doubled = take(modifier);
    const std::string pattern = until(modifier == '/' ? '/' : '}', true);
    if (std::max(value.value_or("").size(), pattern.size()) > kLongestMatched)
      throw failure("matches a pattern to a value, and one has over 256 bytes");
    if (modifier == '/') return replace(value.value_or(""), pattern, until('}'), is_doubled);
    return cut(value.value_or(""), pattern, modifier == '#', is_doubled);
  }

  std::string_view whole_;
  std::string_view left_;
  char escape_;
  bool heeds_quotes_;
  const Variables& variables_;
  size_t depth_ = 0;
};

}  // namespace

std::string expand(std::string_view word, char escape, const Variables& variables) {
  std::string result = Expander(word, escape, true, variables).until(std::nullopt);
  if (result.size() >= 128 * kKiB) throw mistake(quote(word) + " grows to 128 KiB or more");
  return result;
}

std::string expand_heredoc(std::string_view content, const Variables& variables) {
  return Expander(content, '\\', false, variables).until(std::nullopt);
}

}  // namespace dsec::dockerfile
