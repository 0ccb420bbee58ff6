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

// Or process.exit() would drop whatever did not fit into the pipe.
constexpr const char* kBlockingOutput =
    "for (const stream of [process.stdout, process.stderr]) stream._handle?.setBlocking(true);\n";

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
  // A JVM and V8 would size their heaps by the host's memory.
  const std::string jars = "-cp .:*:/usr/share/java/javatuples.jar";
  const std::vector<std::string> built{"./a.out"};
  return {
      {"bash", {"main.sh", {}, words("bash {file}")}},
      {"c", {"main.c", words("gcc -O2 -pthread -o a.out {file} -lm"), built}},
      {"cpp", {"main.cpp", words("g++ -std=gnu++20 -O2 -pthread -o a.out {file}"), built}},
      {"go", {"main.go", words("go build -buildmode=exe -o a.out {file}"), built}},
      {"java",
       {"Main.java",
        words(
            "javac -J-XX:+UseSerialGC -J-XX:TieredStopAtLevel=1 -J-XX:MaxRAM={memory_mb}m -encoding UTF-8 " +
            jars + " {file}"),
        words("java -XX:+UseSerialGC -XX:MaxRAM={memory_mb}m -XX:MaxRAMPercentage=85 -XX:NewRatio=7 -Xss64m "
              "-ea " +
              jars + " Main")}},
      {"javascript",
       {"main.js",
        {},
        words("node --stack-size=65500 --max-old-space-size={memory_mb} -r ./.blocking.js {file}"),
        {{".blocking.js", kBlockingOutput}}}},
      {"pytest", python("test_main.py", "python3 -m pytest {file}", " pytest")},
      {"python", python("main.py", "python3 {file}", "")},
      {"rust", {"main.rs", words("rustc --edition 2021 -O -o a.out {file}"), built}},
  };
}

std::string proper_name(const std::string& language) {
  static const std::map<std::string, std::string> other_names{
      {"c++", "cpp"},           {"golang", "go"}, {"js", "javascript"}, {"node", "javascript"},
      {"nodejs", "javascript"}, {"py", "python"}, {"python3", "python"}};
  const std::string lower = boost::algorithm::to_lower_copy(language);
  return other_names.contains(lower) ? other_names.at(lower) : lower;
}

Languages::const_reference find_language(const Languages& languages, const std::string& name) {
  const auto found = languages.find(proper_name(name));
  if (found != languages.end()) return *found;
  std::vector<std::string_view> names;
  for (const auto& language : languages) names.emplace_back(language.first);
  throw Error(Code::invalid_argument,
              fmt::format("unknown language {}; this node has {}, and its config can add more", quote(name),
                          fmt::join(names, ", ")));
}

}  // namespace dsec::fncall
