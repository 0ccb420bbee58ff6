#include "fncall/languages.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <boost/algorithm/string/case_conv.hpp>

#include "base/error.h"
#include "base/text.h"

namespace dsec::fncall {
namespace {

std::vector<std::string> words(std::string_view text) {
  const auto pieces = split(text, ' ');
  return {pieces.begin(), pieces.end()};
}

Language python(const std::string& file, std::string_view run, const std::string& more_imports) {
  // What solutions usually import, and all that verl's wrapper does.
  const std::string imports =
      "bisect collections copy dataclasses datetime decimal fractions functools heapq itertools json math "
      "operator "
      "random re statistics string traceback typing";
  return {
      .file = file,
      .run = words(run),
      .warm = true,
      .imports = words(imports + more_imports),
      .heavy_imports = words("numpy numpy.random pandas scipy scipy.integrate scipy.linalg scipy.optimize "
                             "scipy.special scipy.stats sympy torch")};
}

}  // namespace

Languages given_languages() {
  // A JVM would size its heap by the host's memory.
  const std::string jars = "-cp .:*:/usr/share/java/javatuples.jar";
  const std::vector<std::string> built{"./a.out"};
  return {
      {"bash", {"main.sh", {}, words("bash {file}")}},
      {"c", {"main.c", words("gcc -O2 -pthread -o a.out {file} -lm"), built}},
      {"cpp", {"main.cpp", words("g++ -std=gnu++20 -O2 -pthread -o a.out {file}"), built}},
      {"go", {"main.go", words("go build -o a.out {file}"), built}},
      {"java",
       {"Main.java",
        words(
            "javac -J-XX:+UseSerialGC -J-XX:TieredStopAtLevel=1 -J-XX:MaxRAM={memory_mb}m -encoding UTF-8 " +
            jars + " {file}"),
        words("java -XX:+UseSerialGC -XX:MaxRAM={memory_mb}m -XX:MaxRAMPercentage=75 -Xss64m -ea " + jars +
              " Main")}},
      {"javascript", {"main.js", {}, words("node {file}")}},
      {"pytest", python("test_main.py", "python3 -m pytest {file}", " pytest")},
      {"python", python("main.py", "python3 {file}", "")},
      {"rust", {"main.rs", words("rustc --edition 2021 -O -o a.out {file}"), built}},
  };
}

Languages::const_reference find_language(const Languages& languages, const std::string& name) {
  static const std::map<std::string, std::string> other_names{
      {"c++", "cpp"},           {"golang", "go"}, {"js", "javascript"}, {"node", "javascript"},
      {"nodejs", "javascript"}, {"py", "python"}, {"python3", "python"}};
  const std::string lower = boost::algorithm::to_lower_copy(name);
  auto found = languages.find(lower);
  if (found == languages.end() && other_names.contains(lower)) found = languages.find(other_names.at(lower));
  if (found != languages.end()) return *found;
  std::vector<std::string_view> names;
  for (const auto& language : languages) names.emplace_back(language.first);
  throw Error(Code::invalid_argument,
              fmt::format("unknown language {}; this node has {}, and its config can add more", quote(name),
                          fmt::join(names, ", ")));
}

}  // namespace dsec::fncall
