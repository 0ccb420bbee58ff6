#include "builder/build.h"

#include <fmt/format.h>

#include <boost/algorithm/string/case_conv.hpp>
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>

#include "base/text.h"
#include "builder/stage.h"
#include "dockerfile/mounts.h"
#include "node/requests.h"
#include "oci/platform.h"
#include "tree/path.h"
#include "tree/patterns.h"

namespace dsec::builder {
namespace {

namespace json = boost::json;
using dockerfile::Instruction;
using dockerfile::mistake;

constexpr size_t kMostBases = 512;

// It names its line already, so the steps that were waiting for it add nothing.
struct StepError : Error {
  explicit StepError(const Error& error) : Error(error) {}
};

node::Strings platform_arguments() {
  const oci::Platform host = oci::parse_platform("");
  node::Strings arguments;
  for (const std::string side : {"BUILD", "TARGET"}) {
    arguments.insert({{side + "PLATFORM", host.text()},
                      {side + "OS", host.os},
                      {side + "ARCH", host.architecture},
                      {side + "VARIANT", host.variant}});
  }
  return arguments;
}

// Of the stages before `end`.
std::optional<size_t> find_named(const dockerfile::Recipe& recipe, const std::string& name, size_t end) {
  const std::string wanted = boost::to_lower_copy(name);
  for (size_t index = end; index-- > 0 && !wanted.empty();) {
    if (recipe.stages[index].name == wanted) return index;
  }
  return std::nullopt;
}

// An ARG with no value takes that of the one before the first FROM.
void declare(Stage& stage, const Instruction& instruction, char escape, const BuildSpec& spec,
             const node::Strings& globals) {
  const node::Strings& variables = stage.variables.all();
  Growth growth;
  for (const auto& [written, otherwise] : assignments_of(instruction, escape)) {
    const std::string name = growth.count(dockerfile::expand(written, escape, look_up_in(variables)));
    std::optional<std::string> value = look_up_in(spec.arguments)(name);
    if (!value)
      value = otherwise ? dockerfile::expand(*otherwise, escape, look_up_in(variables))
                        : look_up_in(globals)(name);
    if (value) stage.variables.set(name, growth.count(*value));
  }
}

void require_few_extras(const Stage& stage) {
  if (json::serialize(stage.extras).size() > image::kMostExtrasBytes)
    throw Error(Code::limit_exceeded, "labels, ports and the like take at most 256 KiB together");
}

Error at_line(const Instruction& instruction) {
  return current_error().within(fmt::format("line {}, {}", instruction.line, instruction.name));
}

// A stage with nothing but the arguments that come before the first FROM.
Stage globals_of(const dockerfile::Recipe& recipe, const BuildSpec& spec) {
  Stage globals{.variables = Variables(platform_arguments())};
  for (const Instruction& argument : recipe.arguments) {
    try {
      declare(globals, argument, recipe.escape, spec, {});
    } catch (const Error&) {
      throw at_line(argument);
    }
  }
  return globals;
}

dockerfile::Recipe read_recipe(Files& context, const std::string& path) {
  const std::string text = context.view.read_start(path, 2 * kMiB);  // More than the parser takes.
  if (text.empty()) throw mistake("the Dockerfile " + quote(path) + " is not in the context, or is empty");
  return dockerfile::parse_recipe(text);
}

// Docker's clients send these two for the server to read, even where they are to be left out.
void hide_ignored(Workshop& workshop, Files& context, const std::string& dockerfile_path) {
  const auto ignored = tree::Patterns::of_ignore_file(context.view.read_start(".dockerignore", kMiB));
  std::set<std::string> hidden{tree::normal_path(dockerfile_path), ".dockerignore"};
  std::erase_if(hidden, [&](const std::string& path) { return !ignored.covers(path); });
  if (hidden.empty()) return;
  context.mask = workshop.store().snapshots().take([&](tree::Sink& sink) {
    for (const std::string& path : hidden) sink.begin({.path = path, .role = tree::Role::whiteout});
  });
  context.view = workshop.store().view({context.snapshot->volume, context.mask->volume});
}

class Build {
 public:
  Build(Workshop& workshop, const dockerfile::Recipe& recipe, Files& context)
      : workshop_(workshop),
        recipe_(recipe),
        context_(context),
        globals_(globals_of(recipe, workshop.spec)) {}

  const Stage& stage(size_t index) {
    if (const auto found = stages_.find(index); found != stages_.end()) return found->second;
    const dockerfile::Stage& plan = recipe_.stages[index];
    Stage stage;
    in_step(plan.from, [&] { begin(stage, index); });
    for (const Instruction& step : plan.steps) in_step(step, [&] { apply(stage, step, index); });
    return stages_.emplace(index, std::move(stage)).first->second;
  }

 private:
  void in_step(const Instruction& instruction, const std::function<void()>& work) {
    try {
      workshop_.check();
      workshop_.begin_step(instruction);
      work();
    } catch (const StepError&) {
      throw;
    } catch (const std::exception&) {
      throw StepError(at_line(instruction));
    }
  }

  Step step_for(Stage& stage, const Instruction& instruction, size_t index) {
    const auto find_source = [this, &instruction, index](const std::string& name) -> const Stage& {
      const Stage& found = source(name, index);
      workshop_.begin_step(instruction);
      return found;
    };
    return {workshop_, stage, instruction, recipe_.escape, context_, find_source};
  }

  const Stage& image(const std::string& reference) {
    if (const auto found = images_.find(reference); found != images_.end()) return found->second;
    Stage stage{.platform = oci::parse_platform("").text()};
    if (reference != "scratch") {
      const auto stack = workshop_.find_image(reference);
      const image::Image& image = stack->images[0];
      stage.layers = workshop_.store().layers_of(*stack, 1);
      stage.defaults = image.defaults;
      if (!image.platform.empty()) stage.platform = image.platform;
      if (!image.extras.empty()) stage.extras = json::parse(image.extras).as_object();
    }
    if (!node::variables_of(stage.defaults).contains("PATH"))
      stage.defaults.set_variable("PATH", node::kDefaultPath);
    stage.variables = Variables(node::variables_of(stage.defaults));
    return images_.emplace(reference, std::move(stage)).first->second;
  }

  const Stage& source(const std::string& name, size_t asker) {
    const std::optional<size_t> number = parse_number<size_t>(name);
    if (const auto index = number ? number : find_named(recipe_, name, asker); index && *index < asker)
      return stage(*index);
    if (number || find_named(recipe_, name, recipe_.stages.size()))
      throw mistake(quote(name) + " is no stage before this one");
    return image(name);
  }

  void begin(Stage& stage, size_t index) {
    const dockerfile::Stage& plan = recipe_.stages[index];
    const Step step = step_for(globals_, plan.from, index);
    const oci::Platform host = oci::parse_platform("");
    if (const auto platform = step.flag("platform");
        platform && !fitness(oci::parse_platform(*platform), host))
      throw mistake("--platform=" + quote(*platform) + " is not supported: this node runs " + host.text());
    const std::string base = step.expand(plan.base);
    if (base.empty()) throw mistake(quote(plan.base) + " names no image");
    const std::optional<size_t> earlier = find_named(recipe_, base, index);
    stage = earlier ? this->stage(*earlier) : image(base);
    stage.has_own_cmd = false;
    workshop_.begin_step(plan.from);
    workshop_.report("done");

    const json::value triggers = stage.extras["OnBuild"];
    stage.extras.erase("OnBuild");
    stage.extras.erase("Author");
    if (!triggers.is_array()) return;
    for (const json::value& text : triggers.get_array()) {
      Instruction trigger = dockerfile::parse_trigger(text.as_string());
      trigger.line = plan.from.line;
      in_step(trigger, [&] { apply(stage, trigger, index); });
    }
  }

  void apply(Stage& stage, const Instruction& instruction, size_t index) {
    Step step = step_for(stage, instruction, index);
    const std::string& name = instruction.name;
    if (name == "RUN") return apply_run(step);
    if (name == "COPY" || name == "ADD") return apply_copy(step);
    if (name == "WORKDIR") return apply_workdir(step);
    name == "ARG" ? declare(stage, instruction, recipe_.escape, workshop_.spec, globals_.variables.all())
                  : apply_setting(step);
    require_few_extras(stage);
    workshop_.report("done");
  }

  Workshop& workshop_;
  const dockerfile::Recipe& recipe_;
  Files& context_;
  Stage globals_;
  std::map<size_t, Stage> stages_;
  std::map<std::string, Stage> images_;
};

}  // namespace

size_t target_of(const dockerfile::Recipe& recipe, const BuildSpec& spec) {
  if (!spec.target) return recipe.stages.size() - 1;
  if (const auto index = find_named(recipe, *spec.target, recipe.stages.size())) return *index;
  throw Error(Code::invalid_argument, "the Dockerfile has no stage " + quote(*spec.target));
}

std::vector<std::string> bases_of(const dockerfile::Recipe& recipe, const BuildSpec& spec) {
  const Stage globals = globals_of(recipe, spec);
  std::vector<std::string> bases;
  const auto add = [&](const std::string& written, size_t index, const Instruction& instruction) {
    try {
      std::string name = dockerfile::expand(written, recipe.escape, look_up_in(globals.variables.all()));
      const bool is_stage = find_named(recipe, name, index) || parse_number<size_t>(name);
      if (!name.empty() && name != "scratch" && !is_stage && bases.size() < kMostBases &&
          std::ranges::count(bases, name) == 0)
        bases.push_back(std::move(name));
    } catch (const Error&) {
      throw at_line(instruction);
    }
  };
  for (size_t index = 0; index < recipe.stages.size(); ++index) {
    const dockerfile::Stage& stage = recipe.stages[index];
    add(stage.base, index, stage.from);
    for (const Instruction& step : stage.steps) {
      for (const dockerfile::Flag& flag : step.flags) {
        const std::string from = flag.name == "mount"  ? dockerfile::parse_mount(*flag.value).options["from"]
                                 : flag.name == "from" ? *flag.value
                                                       : "";
        if (from.find('$') == std::string::npos) add(from, recipe.stages.size(), step);
      }
    }
  }
  return bases;
}

image::Image run_build(Workshop& workshop, const image::Source& context) {
  const BuildSpec& spec = workshop.spec;
  dockerfile::Recipe recipe;
  // A mistake in a text is told before the upload.
  if (!spec.dockerfile_path) target_of(recipe = dockerfile::parse_recipe(spec.dockerfile), spec);
  Files files = workshop.files_of(context);
  if (spec.dockerfile_path) {
    recipe = read_recipe(files, *spec.dockerfile_path);
    hide_ignored(workshop, files, *spec.dockerfile_path);
  }
  Build build(workshop, recipe, files);
  Stage stage = build.stage(target_of(recipe, spec));
  for (const auto& [name, value] : workshop.spec.labels) {
    json::value& labels = stage.extras["Labels"];
    (labels.is_object() ? labels.get_object() : labels.emplace_object())[name] = value;
  }
  require_few_extras(stage);
  node::setting_of(stage.defaults);  // It throws unless a sandbox could start with them.
  const image::Heritage heritage{.defaults = stage.defaults,
                                 .platform = stage.platform,
                                 .extras = stage.extras.empty() ? "" : json::serialize(stage.extras)};
  workshop.check();
  std::vector<image::Image> images;
  images.reserve(workshop.spec.images.size());
  for (const node::NewImage& made : workshop.spec.images)
    images.push_back(workshop.store().assemble(made.name, stage.layers, heritage, made.maker));
  workshop.services().backend.release_removed_images();  // A name may have belonged to another image.
  return images[0];
}

}  // namespace dsec::builder
