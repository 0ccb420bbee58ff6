#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "net/settings.h"

namespace dsec::net {

// A company's HTTP proxy, through which the node itself must go.
struct Proxy {
  HostAndPort server;
  std::string authorization;  // The value of Proxy-Authorization, or empty.
};

// Null for empty text. Throws Code::invalid_argument, and never shows the password.
std::optional<Proxy> parse_proxy(std::string_view url);

std::string parse_proxy_exception(std::string_view text);  // Throws Code::invalid_argument.

// The settings' own, or else what the environment's https_proxy, http_proxy and no_proxy say.
std::string proxy_url_of(const Settings& settings);
std::vector<std::string> proxy_exceptions_of(const Settings& settings);

void require_usable_proxy(const std::string& url);  // For one from there. Throws Code::missing_feature.

// As curl reads no_proxy: "*", a domain with all below it, an address or a CIDR.
bool is_excepted(const std::vector<std::string>& exceptions, const std::string& host);

}  // namespace dsec::net
