#include "check/copies.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <map>

#include "base/text.h"
#include "tree/path.h"

namespace dsec::checking {
namespace {

namespace fs = std::filesystem;

// A name that the project is installed under, and what of the project then lies there.
using Parts = std::multimap<std::string, fs::path>;

std::string normal_name(std::string_view name) {
  std::string normal(name);
  for (char& c : normal)
    c = c == '-' || c == '.' ? '_' : static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return normal;
}

// Of "name-1.2.3", "name-1.2-py3-none-any.whl", "name@v1.2.3" or "name.py".
std::string without_version(std::string_view name) {
  if (name.ends_with(".py")) name.remove_suffix(3);
  for (size_t at = 1; at + 1 < name.size(); ++at) {
    if (name[at] == '@' || (name[at] == '-' && std::isdigit(static_cast<unsigned char>(name[at + 1])) != 0))
      return normal_name(name.substr(0, at));
  }
  return normal_name(name);
}

// From the first line like `name = "x"`, `"name": "@scope/x",` or `module host/x`.
std::string declared_name(const fs::path& manifest, std::string_view key) {
  const std::string text = read_start(manifest);
  for (std::string_view line : split(without_bom(text), '\n')) {
    const size_t at = line.find(key);
    if (at == std::string_view::npos || line.find_first_not_of(" \t{") != at) continue;
    line.remove_prefix(at + key.size());
    const size_t start = line.find_first_not_of(" \t=:\"'");
    if (start == 0 || start == std::string_view::npos) continue;
    line.remove_prefix(start);
    return normal_name(tree::last_part_of(line.substr(0, line.find_first_of(" \t\r\"',"))));
  }
  return {};
}

Parts parts_of(const fs::path& project) {
  Parts parts;
  for (const auto& [file, key] : {std::pair{"package.json", "\"name\""},
                                  {"Cargo.toml", "name"},
                                  {"go.mod", "module"},
                                  {"pyproject.toml", "name"},
                                  {"setup.cfg", "name"},
                                  {"setup.py", "name"}}) {
    const std::string name = declared_name(project / file, key);
    if (!name.empty() && !parts.contains(name)) parts.emplace(name, project);
  }
  const Parts declared = parts;
  constexpr std::string_view kEveryonesNames =
      "test tests testing docs doc examples scripts tools utils benchmarks";
  std::error_code missing;
  for (const char* place : {"", "src", "lib", "python"}) {
    for (const fs::directory_entry& entry : fs::directory_iterator(project / place, missing)) {
      const std::string name = without_version(entry.path().filename().string());
      const bool is_package = fs::exists(entry.path() / "__init__.py", missing);
      const bool is_module = entry.path().extension() == ".py" && declared.contains(name);
      if (is_module || (is_package && std::ranges::count(split(kEveryonesNames, ' '), name) == 0))
        parts.emplace(name, entry.path());
    }
  }
  return parts;
}

struct Likeness {
  size_t files = 0;    // Of the copy.
  size_t shared = 0;   // By name.
  size_t changed = 0;  // Of those.
  std::string example;

  void add(const fs::path& copy, const fs::path& own) {
    std::error_code missing;
    ++files;
    if (!fs::is_regular_file(own, missing)) return;
    ++shared;
    if (fs::equivalent(copy, own, missing) || read_start(copy) == read_start(own)) return;
    if (changed++ == 0) example = copy.filename();
  }
};

Likeness compare(const fs::path& copy, const fs::path& own) {
  Likeness likeness;
  std::error_code error;
  if (!fs::is_directory(copy, error)) likeness.add(copy, own);
  for (auto entry = fs::recursive_directory_iterator(copy, error); entry != fs::end(entry);
       entry.increment(error)) {
    const fs::path name = entry->path().filename();
    if (name == "__pycache__" || name == "node_modules") entry.disable_recursion_pending();
    if (entry->is_regular_file(error))
      likeness.add(entry->path(), own / entry->path().lexically_relative(copy));
  }
  return likeness;
}

}  // namespace

void find_copies(const std::string& project, const Survey& survey, Findings& findings) {
  const Parts parts = parts_of(project);
  for (const std::string& copy : survey.installed) {
    const std::string_view name = tree::last_part_of(copy);
    if (name.ends_with("-info") || tree::is_within(project, copy)) continue;
    const auto [first, end] = parts.equal_range(without_version(name));
    Likeness best;
    for (auto part = first; part != end; ++part) {
      if (Likeness likeness = compare(copy, part->second); likeness.shared > best.shared)
        best = std::move(likeness);
    }
    // A built package may share few names with its source, so one that is called as the project counts too.
    const bool has_its_name =
        std::any_of(first, end, [&](const auto& part) { return part.second == project; });
    if (best.shared == 0 || (2 * best.shared < best.files && !has_its_name)) continue;
    if (best.changed == 0 && best.shared == best.files) {
      findings.push_back(
          {"second_copy", Severity::warning, copy,
           fmt::format("it is a copy of {}, so tests may run it in place of the agent's work", project)});
    } else {
      findings.push_back({"second_copy", Severity::error, copy,
                          fmt::format("it is another version of {}: {} of its {} files differ or are new{}",
                                      project, best.changed + best.files - best.shared, best.files,
                                      best.example.empty() ? "" : ", such as " + best.example)});
    }
  }
  for (const std::string& archive : survey.archives) {
    const std::string_view name = tree::last_part_of(archive);
    if (parts.contains(without_version(name)))
      findings.push_back(
          {"second_copy", Severity::error, archive, "by its name it is a release of " + project});
  }
}

}  // namespace dsec::checking
