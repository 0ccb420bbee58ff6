#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "net/ranges.h"
#include "net/target.h"

namespace dsec::net {

struct HostAndPort {
  std::string host;
  uint16_t port = 0;

  bool operator==(const HostAndPort&) const = default;
};

// The [network] table of a node's config.
struct Settings {
  std::map<std::string, std::vector<Target>> mirrors;  // Over those of default_mirrors().
  std::map<std::string, HostAndPort> services;
  std::vector<Range> closed;
  Range addresses = kSandboxAddresses;
  std::optional<std::string> proxy;  // Empty for none. With null, these two come from the environment.
  std::optional<std::vector<std::string>> no_proxy;
  std::optional<std::string> pypi_index;  // What pypi.internal filters. With null, PyPI's own.
  std::string pypi_ca_file;

  bool operator==(const Settings&) const = default;
};

const std::map<std::string, std::vector<Target>>& default_mirrors();

bool is_loopback(const std::string& host);

// These throw Code::invalid_argument.
std::string parse_rule_name(std::string_view text);  // Of a mirror or a service.
Target parse_mirror_host(std::string_view text);     // As a rule names it, or a URL.
HostAndPort parse_service(std::string_view text);
std::string parse_index_url(std::string_view text);  // With a slash at the end.
Range parse_sandbox_addresses(std::string_view text);

}  // namespace dsec::net
