#include "daemon/config_languages.h"

#include <boost/algorithm/string/case_conv.hpp>

namespace dsec::daemon {
namespace {

std::vector<std::string> read_command(const Value& value) {
  if (value.node.is_string()) return {"/bin/sh", "-c", value.text()};
  return value.texts();
}

std::vector<std::string> read_modules(const Value& value) {
  std::vector<std::string> names = value.texts();
  const auto is_of_module = [](unsigned char letter) {
    return std::isalnum(letter) || letter == '_' || letter == '.';
  };
  for (const std::string& name : names) {
    if (!std::ranges::all_of(name, is_of_module))
      throw value.must_be("a list of modules, not " + quote(name));
  }
  if (names.size() > 256) throw value.must_be("a list of at most 256 modules");
  return names;
}

std::string read_file_name(const Value& value) {
  std::string name = value.text();
  if (name.find('/') == std::string::npos && name.size() <= 200 && name != "." && name != "..") return name;
  throw value.must_be("a file's name, with no directory");
}

std::map<std::string, std::string> read_named_texts(const Value& value) {
  const Error mistake = value.must_be("a table of strings, like { NAME = \"value\" }");
  if (!value.node.is_table()) throw Error(mistake);
  std::map<std::string, std::string> texts;
  for (const auto& [name, text] : *value.node.as_table()) {
    if (!text.is_string() || name.empty() || name.str().find('=') != std::string_view::npos)
      throw Error(mistake);
    texts[std::string(name.str())] = text.value_or(std::string());
  }
  return texts;
}

void read_language_key(const std::string& key, const Value& value, fncall::Language& language) {
  if (key == "image") {
    language.image = value.image();
  } else if (key == "file") {
    language.file = read_file_name(value);
  } else if (key == "compile") {
    language.compile = read_command(value);
  } else if (key == "run") {
    language.run = read_command(value);
  } else if (key == "env") {
    language.env = read_named_texts(value);
  } else if (key == "files") {
    language.files = read_named_texts(value);
  } else if (key == "gpu") {
    language.gpu = value.parsed(gpu::parse_mode, value.text());
  } else if (key == "warm") {
    language.warm = value.flag();
  } else if (key == "imports") {
    language.imports = read_modules(value);
  } else if (key == "heavy_imports") {
    language.heavy_imports = read_modules(value);
  } else {
    throw mistake_at(
        value.file, value.node.source(),
        fmt::format("unknown key {}; a language has image, file, files, compile, run, env, gpu, warm, "
                    "imports and heavy_imports",
                    quote(value.name)));
  }
}

void read_language(const Value& table, fncall::Language& language) {
  if (!table.node.is_table()) throw table.must_be(fmt::format("a table, begun by [{}]", table.name));
  for (const auto& [written, item] : *table.node.as_table()) {
    const std::string key = boost::algorithm::to_lower_copy(std::string(written.str()));
    const std::string name = fmt::format("{}.{}", table.name, key);
    read_language_key(key, {table.file, name, item}, language);
  }
  if (language.file.empty() || language.run.empty()) throw table.must_be("given a file and a run");
  // A shell would start Python only once, and then end.
  if (language.warm && (language.run.front() == "/bin/sh" || language.run.front().starts_with("./")))
    throw table.must_be("given warm = false, or a run that is a list of words and starts Python");
}

}  // namespace

void read_languages(const Value& tables, fncall::Languages& languages) {
  if (!tables.node.is_table()) throw tables.must_be("tables, each begun like [fncall.languages.python]");
  for (const auto& [written, table] : *tables.node.as_table()) {
    const std::string language = fncall::proper_name(std::string(written.str()));
    const std::string name = fmt::format("{}.{}", tables.name, language);
    read_language({tables.file, name, table}, languages[language]);
  }
}

}  // namespace dsec::daemon
