// The instructions that change only an image's config.

#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/predicate.hpp>
#include <boost/json/value.hpp>

#include "base/text.h"
#include "builder/stage.h"
#include "dockerfile/recipe.h"

namespace dsec::builder {
namespace {

namespace json = boost::json;
using dockerfile::mistake;

json::object& table(Step& step, const char* name) {
  json::value& value = step.stage.extras[name];
  return value.is_object() ? value.get_object() : value.emplace_object();
}

// All its words are expanded with the variables that it began with.
void assign(Step& step) {
  std::vector<std::pair<std::string, std::string>> pairs;
  for (const auto& assignment : assignments_of(step.instruction, step.escape)) {
    std::string name = step.expand(assignment.name);
    if (name.empty()) throw mistake("a name is empty");
    pairs.emplace_back(std::move(name), step.expand(assignment.value.value()));
  }
  for (const auto& [name, value] : pairs) {
    if (step.instruction.name == "LABEL") {
      table(step, "Labels")[name] = value;
    } else {
      step.stage.variables.set(name, value);
      step.stage.defaults.set_variable(name, value);
    }
  }
}

void expose(Step& step, std::string_view text) {
  const size_t slash = std::min(text.find('/'), text.size());
  const std::string protocol =
      slash == text.size() ? "/tcp" : boost::to_lower_copy(std::string(text.substr(slash)));
  const auto ends = split(split(text.substr(0, slash), ':').back(), '-');
  const auto first = parse_number<uint16_t>(ends.front());
  const auto last = parse_number<uint16_t>(ends.back());
  if (!first || !last || *first > *last || ends.size() > 2 ||
      (protocol != "/tcp" && protocol != "/udp" && protocol != "/sctp"))
    throw mistake(quote(text) + " is no port such as 80, 53/udp or 8000-8010");
  for (int port = *first; port <= *last; ++port)
    table(step, "ExposedPorts")[std::to_string(port) + protocol] = json::object();
}

json::object healthcheck_of(const dockerfile::Instruction& instruction) {
  const auto [kind, command] = dockerfile::split_first(instruction.text);
  if (boost::iequals(kind, "NONE")) return {{"Test", json::array{"NONE"}}};
  const auto list = dockerfile::parse_list(command);
  json::array test{list ? "CMD" : "CMD-SHELL"};
  for (const std::string& word : list.value_or(std::vector{std::string(command)})) test.emplace_back(word);
  json::object check{{"Test", test}};
  for (const auto& [flag, field] : {std::pair{"interval", "Interval"},
                                    {"timeout", "Timeout"},
                                    {"start-period", "StartPeriod"},
                                    {"start-interval", "StartInterval"}}) {
    if (const auto* const given = instruction.flag(flag))
      check[field] = dockerfile::parse_nanoseconds(*given->value);
  }
  if (const auto* const given = instruction.flag("retries"))
    check["Retries"] = *parse_number<uint32_t>(*given->value);
  return check;
}

std::vector<std::string> command_of(const Step& step) {
  if (step.instruction.list) return *step.instruction.list;
  return step.instruction.text.empty() ? std::vector<std::string>()
                                       : step.stage.in_shell(step.instruction.text);
}

}  // namespace

void apply_setting(Step& step) {
  const dockerfile::Instruction& instruction = step.instruction;
  const std::string& name = instruction.name;
  Stage& stage = step.stage;
  if (name == "ENV" || name == "LABEL") {
    assign(step);
  } else if (name == "USER") {
    stage.defaults.user = step.expand(instruction.text);
  } else if (name == "CMD") {
    stage.defaults.cmd = command_of(step);
    stage.has_own_cmd = true;
  } else if (name == "ENTRYPOINT") {
    stage.defaults.entrypoint = command_of(step);
    if (!stage.has_own_cmd) stage.defaults.cmd.clear();
  } else if (name == "SHELL") {
    stage.extras["Shell"] = json::array(instruction.list->begin(), instruction.list->end());
  } else if (name == "EXPOSE") {
    for (const std::string& port : dockerfile::split_words(step.expand(instruction.text), step.escape))
      expose(step, port);
  } else if (name == "VOLUME") {
    for (const std::string& word : words_of(instruction, step.escape))
      table(step, "Volumes")[step.expand(word)] = json::object();
  } else if (name == "STOPSIGNAL") {
    stage.extras["StopSignal"] = step.expand(instruction.text);
  } else if (name == "HEALTHCHECK") {
    stage.extras["Healthcheck"] = healthcheck_of(instruction);
  } else if (name == "MAINTAINER") {
    stage.extras["Author"] = instruction.text;
  } else {
    json::value& triggers = stage.extras["OnBuild"];
    (triggers.is_array() ? triggers.get_array() : triggers.emplace_array())
        .emplace_back(instruction.text + instruction.heredoc_lines);
  }
}

}  // namespace dsec::builder
