#include "dockerfile/recipe.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/predicate.hpp>
#include <cctype>

#include "base/text.h"
#include "dockerfile/expansion.h"
#include "dockerfile/mounts.h"

namespace dsec::dockerfile {
namespace {

constexpr size_t kMostStages = 128;
constexpr size_t kMostWords = 1024;
constexpr size_t kMostVariables = 10'000;

struct Verb {
  std::string_view name;
  std::string_view flags;
};

constexpr std::array kVerbs{Verb{"ADD", "checksum chmod chown exclude link unpack"},
                            Verb{"ARG"},
                            Verb{"CMD"},
                            Verb{"COPY", "chmod chown exclude from link parents"},
                            Verb{"ENTRYPOINT"},
                            Verb{"ENV"},
                            Verb{"EXPOSE"},
                            Verb{"FROM", "platform"},
                            Verb{"HEALTHCHECK", "interval retries start-interval start-period timeout"},
                            Verb{"LABEL"},
                            Verb{"MAINTAINER"},
                            Verb{"ONBUILD"},
                            Verb{"RUN", "mount network security"},
                            Verb{"SHELL"},
                            Verb{"STOPSIGNAL"},
                            Verb{"USER"},
                            Verb{"VOLUME"},
                            Verb{"WORKDIR"}};

void check_flag(const Instruction& instruction, const Flag& flag, const Verb& verb) {
  const std::string& name = flag.name;
  if (name.empty() || std::ranges::count(split(verb.flags, ' '), name) == 0)
    throw mistake(fmt::format("the flag {} of {} is not supported", quote("--" + name), verb.name));
  if (name != "mount" && name != "exclude" && instruction.flag(name) != &flag)
    throw mistake("--" + name + " is given twice");
  if (name == "link" || name == "parents" || name == "unpack") {
    parse_truth("--" + name, flag.value);
    return;
  }
  if (!flag.value) throw mistake("--" + name + " needs a value, as --" + name + "=VALUE");
  if (name == "mount") parse_mount(*flag.value);
  if (name == "network" && flag.value != "default" && flag.value != "none")
    throw mistake("--network=" + quote(*flag.value) + " is not supported; give the build network rules");
  if (name == "security" && flag.value != "sandbox")
    throw mistake("--security=" + quote(*flag.value) + " is not supported: every step runs in a sandbox");
  if (verb.name == "HEALTHCHECK" && name != "retries") parse_nanoseconds(*flag.value);
  if (name == "retries" && !parse_number<uint32_t>(*flag.value)) throw mistake("--retries must be a number");
}

bool is_git_source(std::string_view source) {
  source = source.substr(0, source.find_first_of("#?"));
  return source.starts_with("git@") || source.starts_with("git://") || source.starts_with("ssh://") ||
         (source.find("://") != std::string_view::npos && source.ends_with(".git"));
}

void check_copy(const Instruction& instruction, char escape) {
  const std::vector<std::string> words = words_of(instruction, escape);
  if (words.size() < 2) throw mistake(instruction.name + " needs a source and a destination");
  if (words.back().starts_with("<<")) throw mistake("a heredoc can't be the destination");
  if (instruction.name == "COPY" && std::any_of(words.begin(), words.end() - 1, is_url))
    throw mistake("COPY takes no URL; use ADD");
  if (instruction.name == "ADD" && std::any_of(words.begin(), words.end() - 1, is_git_source))
    throw mistake("ADD of a git repository is not supported; use RUN git clone");
}

void check_healthcheck(const Instruction& instruction) {
  const auto [kind, command] = split_first(instruction.text);
  parse_list(command);
  if (boost::iequals(kind, "NONE") ? !command.empty() : !boost::iequals(kind, "CMD") || command.empty())
    throw mistake("HEALTHCHECK takes NONE, or CMD and a command");
}

// The others leave their text to a shell, or keep it as it is.
bool is_expanded(const Instruction& instruction) {
  return std::ranges::count(split("ADD ARG COPY ENV EXPOSE FROM LABEL STOPSIGNAL USER VOLUME WORKDIR", ' '),
                            instruction.name) > 0;
}

// With any value for the variables, to find a quote or a brace that is left open.
void check_expansion(const Instruction& instruction, char escape) {
  const std::vector<std::string> words = words_of(instruction, escape);
  if (words.size() > kMostWords) throw mistake(instruction.name + " takes at most 1,024 words");
  for (const std::string& word : words) expand(word, escape, [](const std::string& /*name*/) { return "x"; });
}

void check(const Instruction& instruction, char escape) {
  const std::string& name = instruction.name;
  const auto* const verb = std::ranges::find(kVerbs, name, &Verb::name);
  if (verb == kVerbs.end()) throw mistake("there is no instruction " + quote(name));
  for (const Flag& flag : instruction.flags) check_flag(instruction, flag, *verb);
  if (instruction.text.empty() && name != "CMD" && name != "ENTRYPOINT")
    throw mistake(name + " needs an argument");
  if (is_expanded(instruction)) check_expansion(instruction, escape);
  if (name == "ENV" || name == "LABEL" || name == "ARG") assignments_of(instruction, escape);
  if (name == "COPY" || name == "ADD") check_copy(instruction, escape);
  if (name == "HEALTHCHECK") check_healthcheck(instruction);
  if (name == "ONBUILD") parse_trigger(instruction.text + instruction.heredoc_lines);
  if (name == "SHELL" && !instruction.list)
    throw mistake(R"(SHELL takes a JSON list, such as ["/bin/bash", "-c"])");
  if ((name == "SHELL" || name == "RUN") && instruction.list && instruction.list->empty())
    throw mistake(name + " needs a program");
}

Stage begin_stage(const Instruction& from, const Recipe& recipe) {
  if (recipe.stages.size() == kMostStages) throw mistake("there are over 128 stages");
  const std::vector<std::string> words = split_words(from.text, recipe.escape);
  if (words.size() == 1) return {from, words[0]};
  if (words.size() != 3 || !boost::iequals(words[1], "AS"))
    throw mistake("FROM takes IMAGE or IMAGE AS NAME");
  const std::string name = boost::to_lower_copy(words[2]);
  if (std::isalpha(static_cast<unsigned char>(name[0])) == 0 ||
      name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_.") != std::string::npos)
    throw mistake("a stage's name is a letter, then letters, digits and '-_.', not " + quote(words[2]));
  return {from, words[0], name};
}

}  // namespace

Recipe parse_recipe(std::string_view text) {
  Syntax syntax = parse_syntax(text);
  Recipe recipe{.escape = syntax.escape};
  size_t variables = 0;
  for (Instruction& instruction : syntax.instructions) {
    try {
      if (is_expanded(instruction)) variables += std::ranges::count(instruction.text, '$');
      for (const Heredoc& heredoc : instruction.heredocs) {
        if (is_expanded(instruction) && heredoc.expands)
          variables += std::ranges::count(heredoc.content, '$');
      }
      if (variables > kMostVariables) throw mistake("variables are used over 10,000 times");
      check(instruction, recipe.escape);
      if (instruction.name == "FROM") {
        recipe.stages.push_back(begin_stage(instruction, recipe));
        continue;
      }
      if (recipe.stages.empty() && instruction.name != "ARG")
        throw mistake("only ARG may come before the first FROM");
    } catch (const Error& error) {
      throw error.within(fmt::format("line {}", instruction.line));
    }
    (recipe.stages.empty() ? recipe.arguments : recipe.stages.back().steps).push_back(std::move(instruction));
  }
  if (recipe.stages.empty()) throw mistake("the Dockerfile has no FROM");
  return recipe;
}

Instruction parse_trigger(std::string_view text) {
  Syntax syntax = parse_syntax(text);
  if (syntax.instructions.size() != 1) throw mistake("ONBUILD takes one instruction");
  Instruction& trigger = syntax.instructions[0];
  if (trigger.name == "ONBUILD" || trigger.name == "FROM" || trigger.name == "MAINTAINER")
    throw mistake("ONBUILD can't take " + trigger.name);
  check(trigger, syntax.escape);
  return std::move(trigger);
}

std::vector<Assignment> assignments_of(const Instruction& instruction, char escape) {
  const std::vector<std::string> words = split_words(instruction.text, escape);
  const bool is_argument = instruction.name == "ARG";
  if (!is_argument && words.at(0).find('=') == std::string::npos) {
    const auto [name, value] = split_first(instruction.text);
    if (value.empty()) throw mistake(instruction.name + " takes NAME=VALUE");
    return {{std::string(name), std::string(value)}};
  }
  std::vector<Assignment> assignments;
  for (const std::string& word : words) {
    const size_t equals = word.find('=');
    if (equals == 0 || (equals == std::string::npos && !is_argument))
      throw mistake(instruction.name + " takes NAME=VALUE, not " + quote(word));
    assignments.push_back({word.substr(0, equals)});
    if (equals != std::string::npos) assignments.back().value = word.substr(equals + 1);
  }
  return assignments;
}

std::vector<std::string> words_of(const Instruction& instruction, char escape) {
  return instruction.list ? *instruction.list : split_words(instruction.text, escape);
}

bool is_url(std::string_view source) {
  return source.starts_with("http://") || source.starts_with("https://");
}

bool parse_truth(std::string_view what, const std::optional<std::string>& value) {
  if (!value || boost::iequals(*value, "true") || value == "1") return true;
  if (boost::iequals(*value, "false") || value == "0") return false;
  throw mistake(fmt::format("{} must be true or false, not {}", what, quote(*value)));
}

int64_t parse_nanoseconds(std::string_view duration) {
  static const std::map<std::string_view, double> kUnits{{"ns", 1},  {"us", 1e3}, {"ms", 1e6},
                                                         {"s", 1e9}, {"m", 60e9}, {"h", 3600e9}};
  constexpr const char* kDigits = "0123456789.";
  double total = 0;
  for (std::string_view left = duration; duration != "0";) {
    const size_t unit_at = std::min(left.find_first_not_of(kDigits), left.size());
    const size_t end = std::min(left.find_first_of(kDigits, unit_at), left.size());
    const auto number = parse_number<double>(left.substr(0, unit_at));
    const auto unit = kUnits.find(left.substr(unit_at, end - unit_at));
    const bool is_time = number && unit != kUnits.end();
    if (is_time) total += *number * unit->second;
    if (!is_time || total > 1e18) throw mistake(quote(duration) + " is no time such as 30s or 1m30s");
    left.remove_prefix(end);
    if (left.empty()) break;
  }
  return static_cast<int64_t>(total);
}

}  // namespace dsec::dockerfile
