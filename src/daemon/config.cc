#include "daemon/config.h"

#include <fmt/format.h>
#include <toml++/toml.h>

#include <boost/algorithm/string/case_conv.hpp>
#include <filesystem>

#include "base/error.h"
#include "base/text.h"

namespace dsec::daemon {
namespace {

class Reader {
 public:
  explicit Reader(const std::string& file) : file_(file) {}

  Error mistake(const toml::source_region& place, std::string_view what) const {
    return {Code::invalid_argument, fmt::format("{}:{}: {}", file_, place.begin.line, what)};
  }

  void read_table(const toml::table& table, const std::string& prefix, Config& config) const {
    for (const auto& [key, value] : table) {
      const std::string name = prefix + boost::algorithm::to_lower_copy(std::string(key.str()));
      if (name == "container" && value.is_table()) {
        read_table(*value.as_table(), name + ".", config);
      } else if (name == "data_dir") {
        config.data_dir = std::filesystem::path(file_).parent_path() / text(name, value);
      } else if (name == "listen") {
        config.listen = texts(name, value);
      } else if (name == "cgroup_parent") {
        config.cgroup_parent = cgroup_path(name, value);
      } else if (name == "container.loop_devices") {
        if (!value.is_boolean()) throw mistake(value.source(), name + " must be true or false");
        config.loop_devices = value.value_or(false);
      } else {
        throw mistake(key.source(),
                      fmt::format("unknown key {}; the keys are data_dir, listen, cgroup_parent and "
                                  "container.loop_devices",
                                  quote(name)));
      }
    }
  }

 private:
  std::string text(const std::string& name, const toml::node& value) const {
    std::string found = value.value_or(std::string());
    if (found.empty()) throw mistake(value.source(), name + " must be a string that is not empty");
    return found;
  }

  std::vector<std::string> texts(const std::string& name, const toml::node& value) const {
    if (!value.is_array() || value.as_array()->empty()) return {text(name, value)};
    std::vector<std::string> found;
    for (const toml::node& item : *value.as_array()) found.push_back(text(name, item));
    return found;
  }

  std::string cgroup_path(const std::string& name, const toml::node& value) const {
    std::string path = text(name, value);
    if (path[0] != '/' || std::ranges::count(split(path, '/'), "..") > 0) {
      throw mistake(value.source(), name + " must be a path within the cgroup hierarchy, such as \"/batch\"");
    }
    return path;
  }

  const std::string& file_;
};

}  // namespace

Config parse_config(std::string_view toml, const std::string& file) {
  const Reader reader(file);
  Config config;
  try {
    reader.read_table(toml::parse(toml), "", config);
  } catch (const toml::parse_error& error) {
    throw reader.mistake(error.source(), error.description());
  }
  return config;
}

}  // namespace dsec::daemon
