#pragma once

#include <arpa/inet.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <toml++/toml.h>

#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <filesystem>
#include <functional>
#include <map>

#include "base/error.h"
#include "base/text.h"
#include "daemon/config.h"
#include "daemon/listen_url.h"
#include "iam/names.h"
#include "image/reference.h"
#include "net/grant.h"
#include "net/proxy.h"

namespace dsec::daemon {

inline Error mistake_at(const std::string& file, const toml::source_region& place, std::string_view what) {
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
    return std::filesystem::absolute(file).parent_path() / text();  // A node changes its directory.
  }

  // One alone needs no brackets.
  template <typename Read, typename Result = std::invoke_result_t<Read, const Value&>>
  std::vector<Result> each(const Read& read) const {
    if (!node.is_array()) return {std::invoke(read, *this)};
    std::vector<Result> found;
    for (const toml::node& item : *node.as_array())
      found.push_back(std::invoke(read, Value{file, name, item}));
    return found;
  }
  std::vector<std::string> texts() const { return each(&Value::text); }
  std::vector<std::string> paths() const { return each(&Value::path); }

  bool flag() const {
    if (!node.is_boolean()) throw must_be("true or false, without quotes");
    return node.value_or(false);
  }

  double seconds() const {
    const double found = node.is_number() ? node.value_or(0.0) : 0;
    if (found >= 1 && found <= 3600) return found;
    throw must_be("a number of seconds from 1 to 3600, without quotes");
  }

  uint64_t whole_number(std::string_view unit, int64_t least = 1, int64_t most = 1'000'000'000) const {
    const int64_t found = node.is_integer() ? node.value_or(int64_t{0}) : 0;
    if (found >= least && found <= most) return found;
    throw must_be(fmt::format("a whole number{} from {} to {}, without quotes", unit, least, most));
  }
  uint64_t count() const { return whole_number(""); }
  uint64_t cores() const { return whole_number("", 1, 4096); }
  uint64_t long_seconds() const { return whole_number(" of seconds", 0); }
  uint64_t seconds_within_year() const { return whole_number(" of seconds", 0, int64_t{365} * 24 * 3600); }
  uint64_t mebibytes() const { return whole_number(" of MiB"); }
  uint64_t mebibytes_or_none() const { return whole_number(" of MiB", 0); }
  uint64_t memory_limit() const { return whole_number(" of MiB", 16, 1 << 24); }

  std::string one_of(std::initializer_list<std::string_view> choices) const {
    std::string found = boost::algorithm::to_lower_copy(node.value_or(std::string()));
    if (std::ranges::count(choices, found) > 0) return found;
    throw must_be(fmt::format("\"{}\"", fmt::join(choices, "\" or \"")));
  }
  std::string accelerator() const { return one_of({"kvm", "tcg", "auto"}); }
  std::string log_format() const { return one_of({"text", "json"}); }
  std::string log_level() const { return one_of({"debug", "info", "warning", "error"}); }
  std::string layers_device() const { return one_of({"pmem", "blk"}); }

  std::string render_node() const {
    if (text() == "none" || text() == "auto" || text().starts_with("/dev/")) return text();
    throw must_be(R"(a path under /dev, "auto" or "none")");
  }

  std::string ipv4_address_or_none() const {
    in_addr ignored{};
    if (text() == "none" || ::inet_pton(AF_INET, text().c_str(), &ignored) == 1) return text();
    throw must_be(R"(an IPv4 address, such as "0.0.0.0", or "none")");
  }

  net::Rules network_rules() const {
    if (!node.is_table())
      throw must_be(R"(a table of rules, such as { pypi = true, "*.example.com" = true })");
    net::Rules rules;
    for (const auto& [rule, allows] : *node.as_table())
      rules[std::string(rule.str())] = Value{file, name, allows}.flag();
    return rules;
  }

  std::string cgroup_path() const {
    std::string found = text();
    if (found[0] == '/' && std::ranges::count(split(found, '/'), "..") == 0) return found;
    throw must_be("a path within the cgroup hierarchy, such as \"/batch\"");
  }

  std::string image() const {
    parsed(image::parse_reference, text());
    return text();
  }

  std::string index_url() const { return parsed(net::parse_index_url, text()); }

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
    return node.is_array() && node.as_array()->empty() ? std::vector{url()} : each(&Value::url);
  }

  template <typename Result>
  Result parsed(Result (*parse)(std::string_view), const std::string& written) const {
    try {
      return parse(written);
    } catch (const Error& error) {
      throw mistake_at(file, node.source(), error.within(name).what());
    }
  }

  template <typename Result>
  std::vector<Result> list(Result (*parse)(std::string_view)) const {
    return each([&](const Value& item) { return parsed(parse, item.text()); });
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

  net::Range sandbox_addresses() const { return parsed(net::parse_sandbox_addresses, text()); }

  std::vector<net::Range> closed_ranges() const {
    std::vector<net::Range> found = list(net::parse_range);
    if (found.size() > net::kMaxClosedRanges)
      throw must_be(fmt::format("at most {} ranges", net::kMaxClosedRanges));
    return found;
  }

  // By the names that network rules use.
  template <typename Read>
  auto named(const Read& read) const {
    if (!node.is_table()) throw must_be(fmt::format("a table, begun by [{}]", name));
    std::map<std::string, decltype(read(*this))> found;
    for (const auto& [key, item] : *node.as_table()) {
      const std::string whole_name = fmt::format("{}.{}", name, key.str());
      const Value value{file, whole_name, item};
      if (!found.emplace(value.parsed(net::parse_rule_name, std::string(key.str())), read(value)).second)
        throw mistake_at(file, key.source(), whole_name + " is given twice");
    }
    return found;
  }

  std::map<std::string, std::vector<net::Target>> package_mirrors() const {
    return named([](const Value& hosts) {
      std::vector<net::Target> found = hosts.list(net::parse_mirror_host);
      if (found.empty()) throw hosts.must_be("one host or more");
      return found;
    });
  }

  std::map<std::string, net::HostAndPort> services() const {
    return named([](const Value& place) { return place.parsed(net::parse_service, place.text()); });
  }

  std::string proxy_or_none() const {
    if (node.value<std::string>() == "") return "";
    if (!node.is_string()) throw must_be("a URL, or \"\" for none");
    parsed(net::parse_proxy, text());
    return text();
  }

  std::vector<std::string> proxy_exceptions() const { return list(net::parse_proxy_exception); }

  uint64_t percent() const { return whole_number(" of percent", 1, 100); }
  double lease_seconds() const { return static_cast<double>(whole_number(" of seconds", 2, 3600)); }
  std::string pool() const { return one_of({cluster::kMainPool, cluster::kBurstPool}); }
  std::vector<std::string> projects() const { return list(iam::parse_path); }

  std::string link_url() const {
    if (parse_listen_url(url()).scheme != ListenUrl::Scheme::https) throw must_be("https://HOST:PORT");
    return text();
  }

  std::vector<std::string> etcd_urls() const {
    return each([](const Value& item) { return parse_listen_url(item.link_url()).text(); });
  }

  std::string key_prefix() const {
    return boost::algorithm::trim_right_copy_if(text(), boost::algorithm::is_any_of("/"));
  }

  std::map<std::string, std::string> node_labels() const {
    if (!node.is_table()) throw must_be(R"(a table, like { zone = "a" })");
    std::map<std::string, std::string> found;
    for (const auto& [key, item] : *node.as_table()) {
      if (key == "node" || key == "pool")
        throw must_be("without node and pool, which every node has by itself");
      const std::string whole_name = fmt::format("{}.{}", name, key.str());
      found[std::string(key.str())] = Value{file, whole_name, item}.text();
    }
    return found;
  }
};

}  // namespace dsec::daemon
