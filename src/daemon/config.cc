#include "daemon/config.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <toml++/toml.h>

#include <algorithm>
#include <array>
#include <boost/algorithm/string/case_conv.hpp>
#include <map>

#include "base/error.h"
#include "base/text.h"
#include "daemon/config_languages.h"
#include "daemon/config_value.h"
#include "daemon/spelling.h"

namespace dsec::daemon {
namespace {

struct Key {
  std::string_view name;
  void (*read)(const Value&, Config&);
};

template <auto field, auto kind>
void set(const Value& value, Config& config) {
  config.*field = (value.*kind)();
}

template <auto field, auto kind, auto table = &Config::store>
void set_store(const Value& value, Config& config) {
  config.*table.*field = (value.*kind)();
  try {
    store::check_settings(config.*table);
  } catch (const Error& error) {
    throw mistake_at(value.file, value.node.source(), error.what());
  }
}

template <auto table, auto field, auto kind>
void set_in(const Value& value, Config& config) {
  config.*table.*field = (value.*kind)();
}

constexpr std::array kKeys{
    Key{"data_dir", set<&Config::data_dir, &Value::path>},
    Key{"listen", set<&Config::listen, &Value::urls>},
    Key{"cgroup_parent", set<&Config::cgroup_parent, &Value::cgroup_path>},
    Key{"cache.size_mb", set<&Config::cache_mb, &Value::mebibytes>},
    Key{"capacity.memory_mb",
        set_in<&Config::capacity, &node::CapacitySettings::memory_mb, &Value::mebibytes>},
    Key{"capacity.busy_sandboxes",
        set_in<&Config::capacity, &node::CapacitySettings::busy_sandboxes, &Value::count>},
    Key{"container.loop_devices", set<&Config::loop_devices, &Value::flag>},
    Key{"container.nested_namespaces", set<&Config::nested_namespaces, &Value::flag>},
    Key{"docker.network_rules",
        set_in<&Config::docker, &docker::Settings::network_rules, &Value::network_rules>},
    Key{"docker.memory_limit_mb",
        set_in<&Config::docker, &docker::Settings::memory_limit_mb, &Value::memory_limit>},
    Key{"docker.idle_stop",
        set_in<&Config::docker, &docker::Settings::idle_stop, &Value::seconds_within_year>},
    Key{"docker.publish_address",
        set_in<&Config::docker, &docker::Settings::publish_address, &Value::ipv4_address_or_none>},
    Key{"e2b.network_rules", set_in<&Config::e2b, &e2b::Settings::network_rules, &Value::network_rules>},
    Key{"e2b.memory_limit_mb", set_in<&Config::e2b, &e2b::Settings::memory_limit_mb, &Value::memory_limit>},
    Key{"e2b.image_key", set_in<&Config::e2b, &e2b::Settings::image_key, &Value::text>},
    Key{"fncall.image", set_in<&Config::fncall, &fncall::Settings::image, &Value::image>},
    Key{"fncall.cores", set_in<&Config::fncall, &fncall::Settings::cores, &Value::cores>},
    Key{"fncall.memory_mb", set_in<&Config::fncall, &fncall::Settings::memory_mb, &Value::memory_limit>},
    Key{"fncall.idle_timeout", set_in<&Config::fncall, &fncall::Settings::idle_timeout, &Value::seconds>},
    Key{"fncall.languages",
        [](const Value& value, Config& config) { read_languages(value, config.fncall.languages); }},
    Key{"gpu.cdi_dirs", set_in<&Config::gpu, &gpu::Settings::cdi_dirs, &Value::paths>},
    Key{"gpu.driver_root", set_in<&Config::gpu, &gpu::Settings::driver_root, &Value::path>},
    Key{"gpu.devices", set_in<&Config::gpu, &gpu::Settings::devices, &Value::texts>},
    Key{"gpu.sharers", set_in<&Config::gpu, &gpu::Settings::sharers, &Value::count>},
    Key{"images.default_registry",
        set_in<&Config::images, &oci::Settings::default_registry, &Value::registry_or_none>},
    Key{"images.docker_config", set_in<&Config::images, &oci::Settings::docker_config, &Value::path>},
    Key{"images.lent_registries",
        set_in<&Config::images, &oci::Settings::lent_registries, &Value::registries>},
    Key{"images.mirrors", set_in<&Config::images, &oci::Settings::mirrors, &Value::mirrors>},
    Key{"images.insecure_registries",
        set_in<&Config::images, &oci::Settings::insecure_registries, &Value::registries>},
    Key{"images.ca_file", set_in<&Config::images, &oci::Settings::ca_file, &Value::path>},
    Key{"images.patience", set_in<&Config::images, &oci::Settings::patience, &Value::seconds>},
    Key{"log.size_mb", set_in<&Config::log, &journal::Settings::size_mb, &Value::mebibytes>},
    Key{"log.keep", set_in<&Config::log, &journal::Settings::keep, &Value::long_seconds>},
    Key{"log.ended_mb", set_in<&Config::log, &journal::Settings::ended_mb, &Value::mebibytes>},
    Key{"logging.format", set_in<&Config::logging, &telemetry::LogSettings::format, &Value::log_format>},
    Key{"logging.level", set_in<&Config::logging, &telemetry::LogSettings::level, &Value::log_level>},
    Key{"network.addresses", set_in<&Config::network, &net::Settings::addresses, &Value::sandbox_addresses>},
    Key{"network.closed", set_in<&Config::network, &net::Settings::closed, &Value::closed_ranges>},
    Key{"network.mirrors", set_in<&Config::network, &net::Settings::mirrors, &Value::package_mirrors>},
    Key{"network.services", set_in<&Config::network, &net::Settings::services, &Value::services>},
    Key{"network.proxy", set_in<&Config::network, &net::Settings::proxy, &Value::proxy_or_none>},
    Key{"network.no_proxy", set_in<&Config::network, &net::Settings::no_proxy, &Value::proxy_exceptions>},
    Key{"network.pypi_index", set_in<&Config::network, &net::Settings::pypi_index, &Value::index_url>},
    Key{"network.pypi_ca_file", set_in<&Config::network, &net::Settings::pypi_ca_file, &Value::path>},
    Key{"store.url", set_store<&store::Settings::url, &Value::place>},
    Key{"store.endpoint", set_store<&store::Settings::endpoint, &Value::text>},
    Key{"store.region", set_store<&store::Settings::region, &Value::text>},
    Key{"store.patience", set_store<&store::Settings::patience, &Value::seconds>},
    Key{"vm.accel", set_in<&Config::vm, &backend::VmSettings::accel, &Value::accelerator>},
    Key{"vm.qemu", set_in<&Config::vm, &backend::VmSettings::qemu, &Value::path>},
    Key{"vm.kernel", set_in<&Config::vm, &backend::VmSettings::kernel, &Value::path>},
    Key{"vm.cores", set_in<&Config::vm, &backend::VmSettings::cores, &Value::cores>},
    Key{"vm.layers", set_in<&Config::vm, &backend::VmSettings::layers, &Value::layers_device>},
    Key{"vm.templates", set_in<&Config::vm, &backend::VmSettings::templates, &Value::flag>},
    Key{"vm.reclaim", set_in<&Config::vm, &backend::VmSettings::reclaim, &Value::flag>},
    Key{"vm.reclaim_after", set_in<&Config::vm, &backend::VmSettings::reclaim_after, &Value::seconds>},
    Key{"vm.patience", set_in<&Config::vm, &backend::VmSettings::patience, &Value::seconds>},
    Key{"vm.ahead_mb", set_in<&Config::vm, &backend::VmSettings::ahead_mb, &Value::mebibytes_or_none>},
    Key{"vm.render_node", set_in<&Config::vm, &backend::VmSettings::render_node, &Value::render_node>},
    Key{"vm.uefi", set_in<&Config::vm, &backend::VmSettings::uefi, &Value::path>},
    Key{"vm.processor", set_in<&Config::vm, &backend::VmSettings::processor, &Value::text>},
    Key{"cluster.etcd", set_in<&Config::cluster, &cluster::Settings::etcd, &Value::etcd_urls>},
    Key{"cluster.prefix", set_in<&Config::cluster, &cluster::Settings::prefix, &Value::key_prefix>},
    Key{"cluster.ca_file", set_in<&Config::cluster, &cluster::Settings::ca_file, &Value::path>},
    Key{"cluster.certificate", set_in<&Config::cluster, &cluster::Settings::certificate, &Value::path>},
    Key{"cluster.key", set_in<&Config::cluster, &cluster::Settings::key, &Value::path>},
    Key{"cluster.etcd_ca_file", set_in<&Config::cluster, &cluster::Settings::etcd_ca_file, &Value::path>},
    Key{"cluster.etcd_certificate",
        set_in<&Config::cluster, &cluster::Settings::etcd_certificate, &Value::path>},
    Key{"cluster.etcd_key", set_in<&Config::cluster, &cluster::Settings::etcd_key, &Value::path>},
    Key{"cluster.lost_after",
        set_in<&Config::cluster, &cluster::Settings::lost_after, &Value::lease_seconds>},
    Key{"cluster.token_file", set_in<&Config::cluster, &cluster::Settings::token_file, &Value::path>},
    Key{"cluster.burst_above", set_in<&Config::cluster, &cluster::Settings::burst_above, &Value::percent>},
    Key{"cluster.tls_groups", set_in<&Config::cluster, &cluster::Settings::tls_groups, &Value::text>},
    Key{"cluster.link", set_in<&Config::cluster, &cluster::Settings::link, &Value::link_url>},
    Key{"cluster.advertise", set_in<&Config::cluster, &cluster::Settings::advertise, &Value::text>},
    Key{"cluster.pool", set_in<&Config::cluster, &cluster::Settings::pool, &Value::pool>},
    Key{"cluster.labels", set_in<&Config::cluster, &cluster::Settings::labels, &Value::node_labels>},
    Key{"cluster.projects", set_in<&Config::cluster, &cluster::Settings::projects, &Value::projects>},
    Key{"cluster.sandboxes", set_in<&Config::cluster, &cluster::Settings::sandboxes, &Value::count>},
    Key{"burst.url", set_store<&store::Settings::url, &Value::place, &Config::burst_store>},
    Key{"burst.endpoint", set_store<&store::Settings::endpoint, &Value::text, &Config::burst_store>},
    Key{"burst.region", set_store<&store::Settings::region, &Value::text, &Config::burst_store>},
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

// Empty if no key is near.
std::string_view nearest(std::string_view name, std::string_view (*part)(std::string_view)) {
  // Several tables have a key of one name.
  const auto score = [&](const Key& key) {
    const auto distance = unlikeness(leaf_of(name), part(key.name));
    const bool is_elsewhere = table_of(key.name) != table_of(name);
    return std::tuple(distance >= 1, distance > 0, is_elsewhere, distance, table_of(key.name) == "cluster");
  };
  const Key& best = *std::ranges::min_element(kKeys, {}, score);
  return std::get<0>(score(best)) ? "" : best.name;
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
    for (const auto& [name, place] : config_.network.services) {
      if (!config_.network.mirrors.contains(name) && !net::default_mirrors().contains(name)) continue;
      throw mistake_at(file_, places_.at("network.services"),
                       quote(name) + " names both a service and a mirror");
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
