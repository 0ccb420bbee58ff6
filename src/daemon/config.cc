#include "daemon/config.h"

#include <fmt/format.h>
#include <toml++/toml.h>

#include <algorithm>
#include <array>
#include <boost/algorithm/string/case_conv.hpp>
#include <filesystem>
#include <map>
#include <numeric>

#include "base/error.h"
#include "base/text.h"
#include "daemon/listen_url.h"

namespace dsec::daemon {
namespace {

Error mistake_at(const std::string& file, const toml::source_region& place, std::string_view what) {
  return {Code::invalid_argument, fmt::format("{}:{}: {}", file, place.begin.line, what)};
}

// A key's value, read as one kind or another.
struct Value {
  const std::string& file;
  std::string_view name;
  const toml::node& node;

  Error must_be(std::string_view what) const {
    return mistake_at(file, node.source(), fmt::format("{} must be {}", name, what));
  }

  std::string text() const {
    std::string found = node.value_or(std::string());
    if (found.empty() || found.find('\0') != std::string::npos) throw must_be("a string that is not empty");
    return found;
  }

  std::string path() const {
    if (text().starts_with('~')) throw must_be("written out in full: only a shell expands ~");
    return std::filesystem::path(file).parent_path() / text();
  }

  bool flag() const {
    if (!node.is_boolean()) throw must_be("true or false, without quotes");
    return node.value_or(false);
  }

  double seconds() const {
    const double found = node.is_number() ? node.value_or(0.0) : 0;
    if (found >= 1 && found <= 3600) return found;
    throw must_be("a number of seconds from 1 to 3600, without quotes");
  }

  uint64_t mebibytes() const {
    const int64_t found = node.is_integer() ? node.value_or(int64_t{0}) : 0;
    if (found >= 1 && found <= 1'000'000'000) return found;
    throw must_be("a whole number of MiB from 1 to 1000000000, without quotes");
  }

  std::string cgroup_path() const {
    std::string found = text();
    if (found[0] == '/' && std::ranges::count(split(found, '/'), "..") == 0) return found;
    throw must_be("a path within the cgroup hierarchy, such as \"/batch\"");
  }

  std::string place() const { return is_url(text()) ? text() : path(); }

  std::string url() const {
    std::string found = text();
    try {
      parse_listen_url(found);
    } catch (const Error& error) {
      throw mistake_at(file, node.source(), error.what());
    }
    return found;
  }

  std::vector<std::string> urls() const {
    if (!node.is_array() || node.as_array()->empty()) return {url()};
    std::vector<std::string> found;
    for (const toml::node& item : *node.as_array()) found.push_back(Value{file, name, item}.url());
    return found;
  }

  template <typename Result>
  Result parsed(Result (*parse)(std::string_view), const std::string& written) const {
    try {
      return parse(written);
    } catch (const Error& error) {
      throw mistake_at(file, node.source(), error.within(name).what());
    }
  }

  // One alone needs no brackets.
  template <typename Result>
  std::vector<Result> list(Result (*parse)(std::string_view)) const {
    if (!node.is_array()) return {parsed(parse, text())};
    std::vector<Result> found;
    for (const toml::node& item : *node.as_array())
      found.push_back(parsed(parse, Value{file, name, item}.text()));
    return found;
  }

  std::string registry_or_none() const {
    return node.value<std::string>() == "" ? "" : parsed(oci::parse_registry, text());
  }

  std::vector<std::string> registries() const { return list(oci::parse_registry); }

  std::map<std::string, std::vector<oci::Mirror>> mirrors() const {
    const Error mistake =
        must_be("a table with keys in quotes, like { \"docker.io\" = [\"mirror.example\"] }");
    if (!node.is_table()) throw Error(mistake);
    std::map<std::string, std::vector<oci::Mirror>> found;
    for (const auto& [registry, mirrors] : *node.as_table()) {
      if (mirrors.is_table()) throw Error(mistake);
      auto& all = found[parsed(oci::parse_registry, std::string(registry.str()))];
      std::ranges::move(Value{file, name, mirrors}.list(oci::parse_mirror), std::back_inserter(all));
    }
    return found;
  }
};

struct Key {
  std::string_view name;
  void (*read)(const Value&, Config&);
};

template <auto field, auto kind>
void set(const Value& value, Config& config) {
  config.*field = (value.*kind)();
}

template <auto field, auto kind>
void set_store(const Value& value, Config& config) {
  config.store.*field = (value.*kind)();
  try {
    store::check_settings(config.store);
  } catch (const Error& error) {
    throw mistake_at(value.file, value.node.source(), error.what());
  }
}

template <auto field, auto kind>
void set_images(const Value& value, Config& config) {
  config.images.*field = (value.*kind)();
}

constexpr std::array kKeys{
    Key{"data_dir", set<&Config::data_dir, &Value::path>},
    Key{"listen", set<&Config::listen, &Value::urls>},
    Key{"cgroup_parent", set<&Config::cgroup_parent, &Value::cgroup_path>},
    Key{"cache.size_mb", set<&Config::cache_mb, &Value::mebibytes>},
    Key{"container.loop_devices", set<&Config::loop_devices, &Value::flag>},
    Key{"images.default_registry", set_images<&oci::Settings::default_registry, &Value::registry_or_none>},
    Key{"images.docker_config", set_images<&oci::Settings::docker_config, &Value::path>},
    Key{"images.mirrors", set_images<&oci::Settings::mirrors, &Value::mirrors>},
    Key{"images.insecure_registries", set_images<&oci::Settings::insecure_registries, &Value::registries>},
    Key{"images.ca_file", set_images<&oci::Settings::ca_file, &Value::path>},
    Key{"images.patience", set_images<&oci::Settings::patience, &Value::seconds>},
    Key{"store.url", set_store<&store::Settings::url, &Value::place>},
    Key{"store.endpoint", set_store<&store::Settings::endpoint, &Value::text>},
    Key{"store.region", set_store<&store::Settings::region, &Value::text>},
    Key{"store.patience", set_store<&store::Settings::patience, &Value::seconds>},
    Key{"tls.certificate", set<&Config::tls_certificate, &Value::path>},
    Key{"tls.key", set<&Config::tls_key, &Value::path>},
    Key{"http.header_timeout", set<&Config::header_timeout, &Value::seconds>},
    Key{"http.json_timeout", set<&Config::json_timeout, &Value::seconds>},
    Key{"http.peer_timeout", set<&Config::peer_timeout, &Value::seconds>},
};

std::string_view leaf_of(std::string_view name) { return name.substr(name.rfind('.') + 1); }

std::string_view table_of(std::string_view name) {
  const size_t dot = name.rfind('.');
  return name.substr(0, dot == std::string_view::npos ? 0 : dot);
}

// The letters to add or drop to make one word the other.
size_t distance(std::string_view one, std::string_view other) {
  std::vector<size_t> row(other.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : one) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      const size_t best = letter == other[i - 1] ? diagonal : std::min(row[i], row[i - 1]) + 1;
      diagonal = std::exchange(row[i], best);
    }
  }
  return row.back();
}

// The share of letters that differ, or 1 unless that is a slip of the hand or one word holds the other.
double unlikeness(std::string_view one, std::string_view other) {
  constexpr double kSlip = 0.3;
  const double share =
      static_cast<double>(distance(one, other)) / static_cast<double>(one.size() + other.size() + 1);
  if (one.size() > other.size()) std::swap(one, other);
  return share <= kSlip || (one.size() >= 3 && other.find(one) != std::string_view::npos) ? share : 1;
}

// Empty if no key is near.
std::string_view nearest(std::string_view name, std::string_view (*part)(std::string_view)) {
  const auto score = [&](const Key& key) { return unlikeness(leaf_of(name), part(key.name)); };
  const Key& best = *std::ranges::min_element(kKeys, {}, score);
  return score(best) < 1 ? best.name : "";
}

std::string list_of_keys() { return fmt::format("the keys are {}", fmt::join(config_keys(), ", ")); }

std::string unknown_key(std::string_view name) {
  const std::string_view meant = nearest(name, leaf_of);
  if (meant.empty()) return fmt::format("unknown key {}; {}", quote(name), list_of_keys());
  std::string place;
  if (table_of(meant) != table_of(name)) {
    place =
        table_of(meant).empty() ? ", above the first table" : fmt::format(", under [{}]", table_of(meant));
  }
  return fmt::format("unknown key {}; did you mean '{}'{}?", quote(name), leaf_of(meant), place);
}

std::string unknown_table(std::string_view name) {
  if (const std::string_view meant = nearest(name, table_of); !meant.empty()) {
    return fmt::format("unknown table {}; did you mean [{}]?", quote(name), table_of(meant));
  }
  if (!nearest(name, leaf_of).empty()) return unknown_key(name);
  return fmt::format("unknown table {}; {}", quote(name), list_of_keys());
}

// Whether a slash stands outside all strings and comments.
bool has_bare_slash(std::string_view line) {
  char open_quote = 0;
  for (const char letter : line) {
    if (open_quote != 0) {
      if (letter == open_quote) open_quote = 0;
    } else if (letter == '"' || letter == '\'') {
      open_quote = letter;
    } else if (letter == '/' || letter == '#') {
      return letter == '/';
    }
  }
  return false;
}

class Reader {
 public:
  explicit Reader(const std::string& file) : file_(file) {}

  void read_table(const toml::table& table, const std::string& prefix) {
    for (const auto& [key, node] : table) {
      const std::string name = prefix + boost::algorithm::to_lower_copy(std::string(key.str()));
      const auto known = std::ranges::find(kKeys, name, &Key::name);
      const bool is_table = std::ranges::any_of(
          kKeys, [&](const Key& each) { return !name.empty() && table_of(each.name) == name; });
      if (known != kKeys.end()) {
        if (!places_.emplace(known->name, key.source()).second) throw mistake(key, name + " is given twice");
        known->read({file_, name, node}, config_);
      } else if (is_table) {
        if (!node.is_table()) throw mistake(key, fmt::format("{0} must be a table, begun by [{0}]", name));
        read_table(*node.as_table(), name + ".");
      } else {
        throw mistake(key, node.is_table() ? unknown_table(name) : unknown_key(name));
      }
    }
  }

  Config finish() const {
    try {
      oci::check_mirrors(config_.images);
    } catch (const Error& error) {
      throw mistake_at(file_, places_.at("images.mirrors"), error.what());
    }
    if (config_.tls_certificate.empty() == config_.tls_key.empty()) return config_;
    throw mistake_at(file_, places_.at(config_.tls_key.empty() ? "tls.certificate" : "tls.key"),
                     "[tls] needs both certificate and key, or neither");
  }

 private:
  Error mistake(const toml::key& key, std::string_view what) const {
    return mistake_at(file_, key.source(), what);
  }

  const std::string& file_;
  Config config_;
  std::map<std::string_view, toml::source_region> places_;
};

}  // namespace

Config parse_config(std::string_view toml, const std::string& file) {
  Reader reader(file);
  try {
    reader.read_table(toml::parse(toml), "");
  } catch (const toml::parse_error& error) {
    const auto lines = split(toml, '\n');
    const size_t index = error.source().begin.line - 1;
    const bool lacks_quotes = index < lines.size() && has_bare_slash(lines[index]);
    throw mistake_at(
        file, error.source(),
        fmt::format("{}{}", error.description(), lacks_quotes ? "; put a URL or a path in \"quotes\"" : ""));
  }
  return reader.finish();
}

bool is_url(std::string_view place) {
  return place.substr(0, place.find('/')).find(':') != std::string_view::npos;
}

std::vector<std::string_view> config_keys() {
  std::vector<std::string_view> names(kKeys.size());
  std::ranges::transform(kKeys, names.begin(), &Key::name);
  return names;
}

}  // namespace dsec::daemon
