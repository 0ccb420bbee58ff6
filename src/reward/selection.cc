#include "reward/selection.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "tree/path.h"

namespace dsec::reward {
namespace {

// In any directory. docs/rewards.md has the same list.
constexpr auto kSteeringNames = std::to_array<const char*>(
    {// Python, and what `python -m` would take for the runner.
     "conftest.py", "*.pth", "sitecustomize*", "usercustomize*", "pytest.ini", ".pytest.ini", "pytest.toml",
     ".pytest.toml", "tox.ini", "setup.cfg", "pyproject.toml", "entry_points.txt", "pytest.py", "pytest",
     "_pytest", "unittest.py", "unittest", "*.pyc", "tests/**/__init__.py", "test/**/__init__.py",
     // JavaScript.
     "package.json", ".npmrc", "jest.config.*", "vitest.config.*", ".mocharc*", "babel.config.*", ".babelrc*",
     // Other languages.
     "Makefile", "GNUmakefile", "makefile", "Cargo.toml", "build.rs", ".cargo", "go.mod", "go.work",
     "pom.xml", "build.gradle*", ".rspec", "spec_helper.rb", "phpunit.xml*",
     // Shells and the loader.
     ".bashrc", ".bash_profile", ".profile", "profile.d", "ld.so.preload"});

tree::Patterns steering_patterns(const std::vector<std::string>& extra) {
  std::vector<std::string> patterns;
  patterns.reserve(kSteeringNames.size() + 1 + extra.size());
  for (const char* name : kSteeringNames) patterns.push_back(std::string("**/") + name);
  patterns.emplace_back("!**/.git");  // A branch may have any name.
  patterns.insert(patterns.end(), extra.begin(), extra.end());
  return tree::Patterns(patterns);
}

}  // namespace

std::string from_directory(const std::string& directory, const std::string& path) {
  return path.starts_with('/') ? path : directory + "/" + path;
}

bool is_runners_cache(std::string_view path) {
  return std::ranges::any_of(split(path, '/'), [](std::string_view name) {
    return name == "__pycache__" || name == ".pytest_cache";
  });
}

Selection::Selection(const VerifySpec& spec, const node::SandboxSpec& sandbox, const std::string& workdir,
                     image::View& images)
    : steering_(steering_patterns(spec.steering)) {
  std::vector<std::string> patterns;
  if (spec.keep) {
    for (const std::string& pattern : *spec.keep)
      std::ranges::move(add_kept(pattern, images), std::back_inserter(patterns));
  } else {
    patterns = add_kept(tree::pattern_for(workdir.substr(1)), images);
  }
  // A hidden path is free for the sandbox to use, and what it puts there must not take the real one's place.
  for (const std::string& path : sandbox.protected_paths) {
    std::set<std::string> passed;
    const std::string target = images.resolve(path, passed);
    for (const std::string& each : passed) {
      if (each == target || images.at(each).is_symlink()) patterns.push_back("!" + tree::pattern_for(each));
    }
  }
  kept_ = tree::Patterns(patterns);
  for (const std::string& path : spec.fetch)
    results_.insert(images.resolve(from_directory(workdir, path), ways_to_results_));
}

// Changes lie where the images' links lead, so the part before any wildcard is resolved. A last name that is
// a link means that link too, which the sandbox may have replaced.
std::vector<std::string> Selection::add_kept(const std::string& pattern, image::View& images) {
  const std::string sign = pattern.starts_with('!') ? "!" : "";
  const std::string_view body = std::string_view(pattern).substr(sign.size());
  std::string plain;
  std::string rest;
  for (const std::string_view name : split(body, '/')) {
    if (!name.empty()) (rest.empty() && !tree::has_wildcard(name) ? plain : rest).append("/").append(name);
  }
  std::set<std::string> passed;
  const std::string target = images.resolve(plain, passed);
  std::vector<std::string> patterns{sign + tree::pattern_for(target) + rest};
  const std::string parent = images.resolve(tree::parent_of(plain));
  const std::string last = tree::join(parent, tree::last_part_of(plain));
  if (rest.empty() && images.at(last).is_symlink()) patterns.push_back(sign + tree::pattern_for(last));
  if (sign.empty()) named_.merge(passed);
  if (sign.empty()) plain_parts_.emplace_back(pattern, plain);
  return patterns;
}

std::vector<std::string> Selection::missing_in(image::View& view) const {
  std::vector<std::string> missing;
  for (const auto& [pattern, plain] : plain_parts_) {
    if (view.at(view.resolve(plain)).node() == nullptr) missing.push_back(pattern);
  }
  return missing;
}

}  // namespace dsec::reward
