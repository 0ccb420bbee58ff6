#include "trunk/kernel_modules.h"

#include <fnmatch.h>

#include <algorithm>

#include "base/text.h"
#include "tree/path.h"

namespace dsec::trunk {

std::vector<std::string> files_of_module(std::string_view dependencies, std::string_view name) {
  const auto plain = [](char letter) { return letter == '-' ? '_' : letter; };
  for (const std::string_view line : split(dependencies, '\n')) {
    const std::string_view file = line.substr(0, line.find(':'));
    const std::string_view last = tree::last_part_of(file);
    if (line.empty() || !std::ranges::equal(last.substr(0, last.find('.')), name, {}, plain, plain)) continue;
    std::vector<std::string> files{std::string(file)};
    for (const std::string_view needed : split(line.substr(std::min(file.size() + 1, line.size())), ' ')) {
      if (!needed.empty()) files.emplace_back(needed);
    }
    std::ranges::reverse(files);
    return files;
  }
  return {};
}

std::vector<std::string> modules_called(std::string_view aliases, const std::string& name) {
  std::vector<std::string> modules;
  for (const std::string_view line : split(aliases, '\n')) {
    // Most are of devices, and the first letter spares those a closer look.
    if (!line.starts_with("alias " + name.substr(0, 1))) continue;
    const std::vector<std::string_view> words = split(line, ' ');
    if (words.size() == 3 && ::fnmatch(std::string(words[1]).c_str(), name.c_str(), 0) == 0)
      modules.emplace_back(words[2]);
  }
  return modules;
}

}  // namespace dsec::trunk
