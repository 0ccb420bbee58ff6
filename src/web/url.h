#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace dsec::web {

// As libcurl understands it, so that what is checked is what is reached.
struct Url {
  std::string text;
  std::string host;  // In lower case, with the port unless that is the scheme's own.
  bool is_https = false;

  bool has_origin_of(const Url& other) const { return host == other.host && is_https == other.is_https; }
};

// Null unless it is http or https. With a base, it may be relative.
std::optional<Url> parse_url(const std::string& text, const std::string& base = {});

// By its spelling: localhost, 127.0.0.0/8 or [::1], with any port.
bool is_loopback(std::string_view host);

}  // namespace dsec::web
