#include "net/settings.h"

#include <algorithm>
#include <boost/url/parse.hpp>

#include "base/error.h"
#include "base/text.h"
#include "web/url.h"

namespace dsec::net {
namespace {

constexpr unsigned kLongestPoolPrefix = 30;

std::vector<Target> hosts(std::initializer_list<std::string_view> names) {
  std::vector<Target> targets;
  for (const std::string_view name : names) targets.push_back(parse_target(name));
  return targets;
}

Error mistake(std::string_view text, std::string_view what) {
  return {Code::invalid_argument, quote(text) + " " + std::string(what)};
}

}  // namespace

const std::map<std::string, std::vector<Target>>& default_mirrors() {
  static const std::map<std::string, std::vector<Target>> mirrors{
      {"pypi", hosts({"pypi.org", "files.pythonhosted.org", "pypi.python.org"})},
      {"npm", hosts({"registry.npmjs.org", "registry.yarnpkg.com"})},
      {"apt", hosts({"deb.debian.org", "security.debian.org", "archive.ubuntu.com", "*.archive.ubuntu.com",
                     "security.ubuntu.com", "ports.ubuntu.com"})}};
  return mirrors;
}

bool is_loopback(const std::string& host) {
  return host == "localhost" || parse_address(host).value_or(0) >> 24 == IN_LOOPBACKNET;
}

std::string parse_rule_name(std::string_view text) {
  std::string name = normal_name(text);
  if (is_host_name(name) && name.find('.') == std::string::npos && name != "sandbox") return name;
  throw mistake(
      text, "can't be named in a rule; use one word of letters, digits, '-' and '_', other than 'sandbox'");
}

Target parse_mirror_host(std::string_view text) {
  std::string key(text);
  if (const auto url = boost::urls::parse_uri(text); url && url->has_authority()) {
    const char* const usual_port = url->scheme_id() == boost::urls::scheme::http ? "80" : "443";
    key = url->host() + ":" + (url->has_port() ? std::string(url->port()) : usual_port);
  }
  Target target;
  try {
    target = parse_target(key);
  } catch (const Error& error) {
    throw error.within(quote(key));
  }
  const auto is_within = [&](const ClosedRange& closed) {
    return closed.range.contains(parse_range(target.subject));
  };
  if (is_loopback(target.subject) ||
      (target.kind == Target::Kind::addresses && std::ranges::any_of(kClosedRanges, is_within)))
    throw mistake(key, "is closed to sandboxes; a mirror on the node itself goes under [network.services]");
  if (target.kind == Target::Kind::word) target.kind = Target::Kind::domain;
  if (target.kind == Target::Kind::domain || target.kind == Target::Kind::addresses) return target;
  throw mistake(key, "is no host");
}

HostAndPort parse_service(std::string_view text) {
  const size_t colon = text.rfind(':');
  HostAndPort service{normal_name(text.substr(0, colon)),
                      parse_number<uint16_t>(text.substr(colon + 1)).value_or(0)};
  const bool is_numeric = service.host.find_first_not_of("0123456789.") == std::string::npos;
  const bool is_host = is_numeric ? parse_address(service.host).has_value() : is_host_name(service.host);
  if (colon != std::string_view::npos && is_host && service.port > 0) return service;
  throw mistake(text, "is not a name or an IPv4 address with a port, such as 127.0.0.1:8000");
}

std::string parse_index_url(std::string_view text) {
  const auto url = web::parse_url(std::string(text));
  // It may hold a password, so it is not shown.
  if (!url) throw Error(Code::invalid_argument, "it is no URL such as https://pypi.org/simple/");
  return url->text.ends_with('/') ? url->text : url->text + "/";
}

Range parse_sandbox_addresses(std::string_view text) {
  const Range range = parse_range(text);
  if (kSandboxAddresses.contains(range) && range.prefix <= kLongestPoolPrefix) return range;
  throw mistake(text, "is not four or more addresses within " + to_string(kSandboxAddresses));
}

}  // namespace dsec::net
