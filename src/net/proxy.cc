#include "net/proxy.h"

#include <algorithm>
#include <boost/algorithm/string/trim.hpp>
#include <boost/url/parse.hpp>
#include <cstdlib>

#include "base/error.h"
#include "base/text.h"
#include "codec/base64.h"

namespace dsec::net {
namespace {

constexpr uint16_t kHttpPort = 80;

std::string first_variable_of(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (const char* value = std::getenv(name); value != nullptr && *value != '\0') return value;
  }
  return {};
}

bool covers(std::string_view exception, const std::string& host) {
  if (exception == "*") return true;
  if (const auto address = parse_address(host)) {
    try {
      return parse_range(exception).contains(*address);
    } catch (const Error&) {
      return false;  // It is a domain.
    }
  }
  exception.remove_prefix(std::min(exception.find_first_not_of("*."), exception.size()));
  return ("." + host).ends_with("." + normal_name(exception));
}

}  // namespace

std::optional<Proxy> parse_proxy(std::string_view url) {
  if (url.empty()) return std::nullopt;
  const std::string whole = (url.find("://") == std::string_view::npos ? "http://" : "") + std::string(url);
  const auto parsed = boost::urls::parse_uri(whole);
  if (!parsed || parsed->scheme_id() != boost::urls::scheme::http ||
      !is_host_name(normal_name(parsed->host())) || (parsed->has_port() && parsed->port_number() == 0)) {
    throw Error(Code::invalid_argument,
                "a proxy for sandboxes must be written http://[USER:PASSWORD@]HOST[:PORT]");
  }
  Proxy proxy{{normal_name(parsed->host()), parsed->has_port() ? parsed->port_number() : kHttpPort}};
  if (parsed->has_userinfo())
    proxy.authorization = "Basic " + codec::to_base64(parsed->user() + ":" + parsed->password());
  return proxy;
}

std::string parse_proxy_exception(std::string_view text) {
  if (text.find('/') != std::string_view::npos) parse_range(text);
  if (text.find_first_of(", :") == std::string_view::npos) return std::string(text);
  throw Error(Code::invalid_argument,
              quote(text) + " is not one domain, address or CIDR; give several as a list");
}

std::string proxy_url_of(const Settings& settings) {
  return settings.proxy.value_or(first_variable_of({"https_proxy", "HTTPS_PROXY", "http_proxy"}));
}

std::vector<std::string> proxy_exceptions_of(const Settings& settings) {
  if (settings.no_proxy) return *settings.no_proxy;
  const std::string list = first_variable_of({"no_proxy", "NO_PROXY"});
  std::vector<std::string> exceptions;
  for (const std::string_view item : split(list, ','))
    exceptions.push_back(boost::algorithm::trim_copy(std::string(item)));
  return exceptions;
}

void require_usable_proxy(const std::string& url) {
  try {
    parse_proxy(url);
  } catch (const Error& error) {
    throw Error(Code::missing_feature, error.what())
        .within(
            "the proxy in the node's environment won't do, so set another under [network], or \"\" for none");
  }
}

bool is_excepted(const std::vector<std::string>& exceptions, const std::string& host) {
  return std::ranges::any_of(exceptions,
                             [&](const std::string& exception) { return covers(exception, host); });
}

}  // namespace dsec::net
