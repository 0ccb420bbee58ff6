#include "dockerfile/syntax.h"

#include <fmt/format.h>

#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>
#include <boost/json/parse.hpp>

#include "base/text.h"
#include "base/units.h"

namespace dsec::dockerfile {
namespace {

constexpr size_t kMostBytes = kMiB;
constexpr size_t kMostInstructions = 4096;
constexpr size_t kLongestTitle = 120;
constexpr const char* kSpace = " \t\v\f\r";

bool is_space(char c) { return std::string_view(kSpace).find(c) != std::string_view::npos; }

// The end of the word that begins the text.
size_t end_of_word(std::string_view text, char escape) {
  char quote = 0;
  size_t at = 0;
  for (; at < text.size() && (quote != 0 || !is_space(text[at])); ++at) {
    if (text[at] == escape && quote != '\'') {
      ++at;
    } else if (text[at] == quote) {
      quote = 0;
    } else if (quote == 0 && (text[at] == '"' || text[at] == '\'')) {
      quote = text[at];
    }
  }
  return std::min(at, text.size());
}

std::string unquoted(std::string_view word, char escape) {
  std::string plain;
  char quote = 0;
  for (size_t at = 0; at < word.size(); ++at) {
    if (word[at] == escape) {
      if (++at < word.size()) plain += word[at];
    } else if (word[at] == quote) {
      quote = 0;
    } else if (quote == 0 && (word[at] == '"' || word[at] == '\'')) {
      quote = word[at];
    } else {
      plain += word[at];
    }
  }
  return plain;
}

class Parser {
 public:
  explicit Parser(std::string_view text) : lines_(split(text, '\n')) {
    if (lines_.back().empty()) lines_.pop_back();
    for (std::string_view& line : lines_) line = line.substr(0, line.find_last_not_of('\r') + 1);
  }

  Syntax parse() && {
    size_t line = 0;
    try {
      while (line = next_ + 1, next_ < lines_.size() && take_directive(trim(lines_[next_]))) ++next_;
      while (line = next_ + 1, next_ < lines_.size()) {
        if (is_blank(lines_[next_])) {
          ++next_;
        } else if (const std::string joined = join_lines(); !trim(joined).empty()) {
          if (syntax_.instructions.size() == kMostInstructions)
            throw mistake("there are over 4,096 instructions");
          syntax_.instructions.push_back(take_instruction(trim(joined), line));
        }
      }
    } catch (const Error& error) {
      throw error.within(fmt::format("line {}", line));
    }
    return std::move(syntax_);
  }

 private:
  static bool is_blank(std::string_view line) { return trim(line).empty() || trim(line).starts_with('#'); }

  bool take_directive(std::string_view line) {
    const size_t equals = line.find('=');
    if (!line.starts_with('#') || equals == std::string_view::npos) return false;
    const std::string name = boost::to_lower_copy(std::string(trim(line.substr(1, equals - 1))));
    const std::string_view value = trim(line.substr(equals + 1));
    if (name == "escape") {
      if (value != "\\" && value != "`") throw mistake("the escape must be \\ or `, not " + quote(value));
      syntax_.escape = value[0];
    }
    if (name == "syntax" && value.find("docker/dockerfile") == std::string_view::npos)
      throw mistake("the syntax " + quote(value) + " is not supported, only docker/dockerfile");
    return name == "escape" || name == "syntax" || name == "check";
  }

  std::string join_lines() {
    std::string joined;
    while (next_ < lines_.size()) {
      const std::string_view line = lines_[next_++];
      if (is_blank(line)) continue;
      const size_t last = line.find_last_not_of(" \t");
      if (line[last] != syntax_.escape || (last > 0 && line[last - 1] == syntax_.escape))
        return joined.append(line);
      joined += line.substr(0, last);
    }
    return joined;
  }

  Instruction take_instruction(std::string_view joined, size_t line) {
    auto [name, text] = split_first(joined);
    Instruction instruction{.line = line, .name = boost::to_upper_copy(std::string(name))};
    while (text.starts_with("--")) {
      const size_t end = end_of_word(text, syntax_.escape);
      const std::string word = unquoted(text.substr(2, end - 2), syntax_.escape);
      text = trim(text.substr(end));
      if (word.empty()) break;
      const size_t equals = word.find('=');
      instruction.flags.push_back({word.substr(0, equals)});
      if (equals != std::string::npos) instruction.flags.back().value = word.substr(equals + 1);
    }
    instruction.text = text;
    instruction.list = parse_list(text);
    const std::string verb = instruction.name == "ONBUILD"
                                 ? boost::to_upper_copy(std::string(split_first(text).first))
                                 : instruction.name;
    if (!instruction.list && (verb == "RUN" || verb == "COPY" || verb == "ADD")) take_heredocs(instruction);
    return instruction;
  }

  void take_heredocs(Instruction& instruction) {
    const std::vector<std::string> words = split_words(instruction.text, '\\');
    bool is_in_arithmetic = false;
    for (size_t index = 0; index < words.size(); ++index) {
      std::string_view word = words[index];
      if (word.find("((") != std::string_view::npos) is_in_arithmetic = true;
      if (word.find("))") != std::string_view::npos) is_in_arithmetic = false;
      word.remove_prefix(std::min(word.find_first_not_of("0123456789"), word.size()));
      if (is_in_arithmetic || !word.starts_with("<<")) continue;
      const bool drops_tabs = word.starts_with("<<-");
      word.remove_prefix(drops_tabs ? 3 : 2);
      if (word.empty() && index + 1 < words.size()) word = words[++index];
      if (word.empty() || word.find('<') != std::string_view::npos) continue;
      Heredoc heredoc{.name = unquoted(word, '\\'),
                      .expands = word.find_first_of("\"'") == std::string_view::npos};
      take_content(heredoc, drops_tabs, instruction.heredoc_lines);
      instruction.heredocs.push_back(std::move(heredoc));
    }
  }

  void take_content(Heredoc& heredoc, bool drops_tabs, std::string& as_written) {
    while (next_ < lines_.size()) {
      std::string_view line = lines_[next_++];
      as_written.append("\n").append(line);
      if (drops_tabs) line.remove_prefix(std::min(line.find_first_not_of('\t'), line.size()));
      if (line == heredoc.name) return;
      heredoc.content.append(line).append("\n");
    }
    throw mistake("no line ends the heredoc " + quote(heredoc.name) + ", with that word alone and no space");
  }

  std::vector<std::string_view> lines_;
  size_t next_ = 0;
  Syntax syntax_;
};

}  // namespace

const Flag* Instruction::flag(std::string_view wanted) const {
  const auto found = std::ranges::find(flags, wanted, &Flag::name);
  return found == flags.end() ? nullptr : &*found;
}

std::string Instruction::title() const {
  std::string title = name;
  for (const Flag& each : flags) title += " --" + each.name + (each.value ? "=" + *each.value : "");
  for (const char c : " " + text) {
    if (!is_space(c) || !title.ends_with(' ')) title += is_space(c) ? ' ' : c;
  }
  return title.size() > kLongestTitle ? title.substr(0, kLongestTitle) + "..." : title;
}

Syntax parse_syntax(std::string_view text) {
  if (text.size() > kMostBytes) throw Error(Code::limit_exceeded, "a Dockerfile has at most 1 MiB");
  if (text.find('\0') != std::string_view::npos)
    throw mistake("the Dockerfile holds a NUL byte; if it is in UTF-16, save it as UTF-8");
  return Parser(without_bom(text)).parse();
}

std::vector<std::string> split_words(std::string_view text, char escape) {
  std::vector<std::string> words;
  while (!(text = trim(text)).empty())
    text.remove_prefix(words.emplace_back(text.substr(0, end_of_word(text, escape))).size());
  return words;
}

std::pair<std::string_view, std::string_view> split_first(std::string_view text) {
  const size_t end = std::min(text.find_first_of(kSpace), text.size());
  return {text.substr(0, end), trim(text.substr(end))};
}

std::optional<std::vector<std::string>> parse_list(std::string_view text) {
  if (!text.starts_with('[')) return std::nullopt;
  boost::json::error_code error;
  const boost::json::value value = boost::json::parse(text, error);
  if (error) return std::nullopt;
  std::vector<std::string> list;
  for (const boost::json::value& item : value.as_array()) {
    if (!item.is_string()) throw mistake("a JSON list must hold only strings");
    if (list.emplace_back(item.get_string()).find('\0') != std::string::npos)
      throw mistake("a word holds a NUL");
  }
  return list;
}

}  // namespace dsec::dockerfile
