#pragma once

#include <boost/json/object.hpp>
#include <functional>
#include <string>
#include <vector>

#include "builder/workshop.h"
#include "dockerfile/expansion.h"

namespace dsec::builder {

// An image in the making.
struct Stage {
  std::vector<image::Layer> layers;
  image::Defaults defaults;
  std::string platform;
  boost::json::object extras;  // See image::Image.
  node::Strings arguments;     // The ARGs that have a value.
  bool has_own_cmd = false;

  void add(image::Layer layer);  // Unless it is empty.
  Ingredients digests() const;

  node::Strings variables() const;  // Of an ENV and an ARG, the later wins.
  std::vector<std::string> in_shell(const std::string& command) const;
  std::string absolute(const std::string& path) const;  // From the WORKDIR. Without "." and "..".
};

dockerfile::Variables look_up_in(const node::Strings& variables);  // Which must outlive it.

// One instruction, and what it works with.
struct Step {
  Workshop& workshop;
  Stage& stage;
  const dockerfile::Instruction& instruction;
  char escape;
  Files& context;
  std::function<const Stage&(const std::string& name)> find_source;  // A stage, which it builds, or an image.
  node::Strings variables = stage.variables();                       // As the step began.

  std::string expand(std::string_view word) const {
    return dockerfile::expand(word, escape, look_up_in(variables));
  }
  std::optional<std::string> flag(std::string_view name) const;  // Expanded.
  std::optional<bool> truth(std::string_view name) const;
};

void apply_run(Step& step);
void apply_copy(Step& step);  // And ADD.
void apply_workdir(Step& step);
void apply_setting(Step& step);  // Any other but FROM and ARG.

}  // namespace dsec::builder
