#include "builder/stage.h"

#include <boost/json/value.hpp>
#include <filesystem>

#include "dockerfile/recipe.h"

namespace dsec::builder {

void Stage::add(image::Layer layer) {
  if (info_of(layer).inodes <= 1) return;
  if (layers.size() == image::kMostLayers)
    throw Error(Code::limit_exceeded, "an image has at most 256 layers");
  layers.push_back(std::move(layer));
}

Ingredients Stage::digests() const {
  Ingredients all{std::to_string(layers.size())};
  for (const image::Layer& layer : layers) all.push_back(info_of(layer).digest);
  return all;
}

Variables::Variables(node::Strings first) : all_(std::move(first)) {
  for (const auto& [name, value] : all_) cost_ += node::cost_of_variable(name, value);
}

void Variables::set(const std::string& name, const std::string& value) {
  if (const auto old = all_.find(name); old != all_.end()) cost_ -= node::cost_of_variable(name, old->second);
  cost_ += node::cost_of_variable(name, value);
  node::validate_variable(name, value, cost_);
  all_[name] = value;
}

std::vector<std::string> Stage::in_shell(const std::string& command) const {
  std::vector<std::string> argv;
  if (const auto* const shell = extras.if_contains("Shell")) {
    for (const auto& word : shell->as_array()) argv.emplace_back(word.as_string());
  }
  if (argv.empty()) argv = {"/bin/sh", "-c"};
  argv.push_back(command);
  return argv;
}

std::string Stage::absolute(const std::string& path) const {
  std::string whole = (std::filesystem::path("/") / defaults.workdir / path).lexically_normal().string();
  if (whole.size() > 1 && whole.ends_with('/')) whole.pop_back();
  return whole;
}

dockerfile::Variables look_up_in(const node::Strings& variables) {
  return [&variables](const std::string& name) {
    const auto found = variables.find(name);
    return found == variables.end() ? std::nullopt : std::optional(found->second);
  };
}

std::string Growth::count(std::string expanded) {
  constexpr size_t kMostExpandedBytes = size_t{4} << 20;
  bytes_ += expanded.size();
  if (bytes_ > kMostExpandedBytes) throw dockerfile::mistake("the instruction grows past 4 MiB");
  return expanded;
}

std::optional<std::string> Step::flag(std::string_view name) const {
  const dockerfile::Flag* const found = instruction.flag(name);
  return found == nullptr ? std::nullopt : std::optional(expand(found->value.value()));
}

std::optional<bool> Step::truth(std::string_view name) const {
  const dockerfile::Flag* const found = instruction.flag(name);
  return found == nullptr ? std::nullopt : std::optional(dockerfile::parse_truth(name, found->value));
}

}  // namespace dsec::builder
