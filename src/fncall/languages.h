#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "gpu/inventory.h"

namespace dsec::fncall {

// In a command, "{file}" stands for the code's file and "{memory_mb}" for the limit.
struct Language {
  std::string file;
  std::vector<std::string> compile;  // May be empty.
  std::vector<std::string> run;
  std::map<std::string, std::string> files;  // Beside those of each call.
  std::optional<std::string> image;
  std::map<std::string, std::string> env;
  std::optional<gpu::Mode> gpu;

  // For a `run` that starts CPython. A fork is slower by all that is loaded, so heavy packages are only in
  // the interpreters for code that imports them.
  bool warm = false;
  std::vector<std::string> imports;
  std::vector<std::string> heavy_imports;

  bool operator==(const Language&) const = default;
};

using Languages = std::map<std::string, Language>;  // By names in lower case.

Languages given_languages();

// In lower case, and a given language's own in place of its usual other names.
std::string proper_name(const std::string& language);

// Throws Code::invalid_argument.
Languages::const_reference find_language(const Languages& languages, const std::string& name);

struct Settings {
  std::string image = "dsec-fncall";  // For a language that names none.
  uint64_t cores = 0;                 // 0 for the host's.
  uint64_t memory_mb = 1024;
  double idle_timeout = 60;
  Languages languages = given_languages();

  bool operator==(const Settings&) const = default;
};

}  // namespace dsec::fncall
