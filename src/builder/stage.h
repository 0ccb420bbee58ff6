#pragma once

#include <boost/json/object.hpp>
#include <functional>
#include <string>
#include <vector>

#include "builder/workshop.h"
#include "dockerfile/expansion.h"

namespace dsec::builder {

// Of an ENV and an ARG with one name, the later wins.
class Variables {
 public:
  explicit Variables(node::Strings first);

  const node::Strings& all() const { return all_; }
  void set(const std::string& name, const std::string& value);  // Throws unless a command could have them.

 private:
  node::Strings all_;
  size_t cost_ = 0;
};

// An image in the making.
struct Stage {
  std::vector<image::Layer> layers;
  image::Defaults defaults;
  std::string platform;
  boost::json::object extras;  // See image::Image.
  Variables variables{node::Strings()};
  bool has_own_cmd = false;

  void add(image::Layer layer);  // Unless it is empty.
  Ingredients digests() const;

  std::vector<std::string> in_shell(const std::string& command) const;
  std::string absolute(const std::string& path) const;  // From the WORKDIR. Without "." and "..".
};

dockerfile::Variables look_up_in(const node::Strings& variables);  // Which must outlive it.

// Bounds all that one instruction's words grow to. Each has a bound of its own, but it may have thousands.
class Growth {
 public:
  std::string count(std::string expanded);

 private:
  size_t bytes_ = 0;
};

// One instruction, and what it works with.
struct Step {
  Workshop& workshop;
  Stage& stage;
  const dockerfile::Instruction& instruction;
  char escape;
  Files& context;
  std::function<const Stage&(const std::string& name)> find_source;  // A stage, which it builds, or an image.
  mutable Growth growth;

  std::string expand(std::string_view word) const {
    return growth.count(dockerfile::expand(word, escape, look_up_in(stage.variables.all())));
  }
  std::optional<std::string> flag(std::string_view name) const;  // Expanded.
  std::optional<bool> truth(std::string_view name) const;
};

void apply_run(Step& step);
void apply_copy(Step& step);  // And ADD.
void apply_workdir(Step& step);
void apply_setting(Step& step);  // Any other but FROM and ARG.

}  // namespace dsec::builder
