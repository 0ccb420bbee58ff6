// A Dockerfile, and what a build then does with each instruction.

#include <boost/nowide/utf/convert.hpp>

#include "dockerfile/expansion.h"
#include "dockerfile/mounts.h"
#include "dockerfile/recipe.h"
#include "target.h"

namespace dsec::fuzz {
namespace {

using namespace dockerfile;

std::optional<std::string> variable(const std::string& name) {
  if (name.size() > 2) return std::nullopt;
  return name.size() == 2 ? "" : "é/b.'c'$ü";
}

bool is_utf8(const std::string& text) {
  return boost::nowide::utf::convert_string<char>(text.data(), text.data() + text.size()) == text;
}

void require_expansion(const std::string& word, char escape) {
  const auto expanded =
      unless_refused({Code::invalid_dockerfile}, [&] { return expand(word, escape, variable); });
  REQUIRE(!expanded || !has_nul(*expanded));
  REQUIRE(!expanded || is_utf8(*expanded) || !is_utf8(word));  // An image's config is JSON.
  if (!has_any(word, "$'\"\\`")) REQUIRE(expanded == word);
  // Nothing is special between single quotes.
  if (!has_any(word, "'")) REQUIRE(expand("'" + word + "'", escape, variable) == word);
}

// A recipe has been checked, so a build relies on each of these.
void require_usable(const Instruction& step, char escape) {
  REQUIRE(!has_any(step.title(), "\n") && step.title().size() <= 128);
  for (const std::string& word : words_of(step, escape)) require_expansion(word, escape);
  for (const Heredoc& heredoc : step.heredocs) {
    REQUIRE(heredoc.content.empty() || heredoc.content.ends_with('\n'));
    succeeds({Code::invalid_dockerfile}, [&] { expand_heredoc(heredoc.content, variable); });
  }
  if (step.name == "ENV" || step.name == "LABEL" || step.name == "ARG") {
    for (const auto& [name, value] : assignments_of(step, escape))
      REQUIRE(!name.empty() && (value || step.name == "ARG"));
  }
  if (step.name == "COPY" || step.name == "ADD") REQUIRE(words_of(step, escape).size() >= 2);
  if (step.name == "ONBUILD") REQUIRE(parse_trigger(step.text + step.heredoc_lines).name != "ONBUILD");
  for (const Flag& flag : step.flags) {
    if (flag.name == "mount") REQUIRE(!parse_mount(flag.value.value()).options.empty());
    if (flag.name == "interval") REQUIRE(parse_nanoseconds(flag.value.value()) >= 0);
  }
}

std::vector<std::string> outline_of(const Recipe& recipe) {
  std::vector<std::string> lines;
  for (const Stage& stage : recipe.stages) {
    lines.push_back(stage.base);
    for (const Instruction& step : stage.steps) lines.push_back(step.name + step.text + step.heredoc_lines);
  }
  return lines;
}

std::string as_on_windows(std::string_view text) {
  std::string converted;
  for (const char letter : text) converted.append(letter == '\n' ? "\r" : "").push_back(letter);
  return converted;
}

}  // namespace

bool examine(std::string_view input) {
  const auto recipe = unless_refused({Code::invalid_dockerfile}, [&] { return parse_recipe(input); });
  if (!recipe) return false;
  REQUIRE(!recipe->stages.empty());
  for (const Instruction& argument : recipe->arguments) require_usable(argument, recipe->escape);
  size_t line = 0;
  for (const Stage& stage : recipe->stages) {
    require_expansion(stage.base, recipe->escape);
    for (const Instruction& step : stage.steps) {
      REQUIRE(std::exchange(line, step.line) < step.line);
      require_usable(step, recipe->escape);
    }
  }
  REQUIRE(line <= 1U + std::ranges::count(input, '\n'));
  REQUIRE(outline_of(parse_recipe(as_on_windows(input))) == outline_of(*recipe));
  return true;
}

std::vector<std::string> seeds() {
  return {
      "ARG a=1 b\nFROM --platform=linux x:$a AS one\nENV a=\"${a:-x}\" b=${a##*/} \\\n "
      "c=${a//[b?]/c}${a%?}\n",
      "# escape=`\nFROM a\nRUN --mount=type=cache,dst=/c --network=none a `\n b\nCMD [\"a\", \"b\"]\n",
      "FROM a\nCOPY --link --chown=1 <<-'E' <<F /d/\n\ta\nE\n${a%.*}\nF\nADD https://a.test/b /c\n",
      "FROM a\nHEALTHCHECK --interval=1m3.5s --retries=2 CMD a\nONBUILD LABEL a b\nSHELL [\"sh\"]\n"};
}

}  // namespace dsec::fuzz
