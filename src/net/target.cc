#include "net/target.h"

#include <fnmatch.h>

#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/predicate.hpp>

#include "base/error.h"
#include "base/text.h"

namespace dsec::net {
namespace {

constexpr size_t kMaxNameBytes = 253;
constexpr size_t kMaxLabelBytes = 63;
constexpr size_t kMaxWildcards = 4;  // Matching takes longer with each.
constexpr std::string_view kSandboxPrefix = "sandbox:";

Error mistake(const std::string& what) { return {Code::invalid_argument, what}; }

Protocol take_protocol(std::string_view& key) {
  for (const Protocol protocol : {Protocol::tcp, Protocol::udp}) {
    const std::string suffix = "/" + std::string(name_of(protocol));
    if (!boost::algorithm::iends_with(key, suffix)) continue;
    key.remove_suffix(suffix.size());
    return protocol;
  }
  return Protocol::any;
}

Ports take_ports(std::string_view& key) {
  const Protocol protocol = take_protocol(key);
  const size_t colon = key.find(':');
  if (colon == std::string_view::npos) return {.protocol = protocol};
  const std::string_view text = key.substr(colon + 1);
  key = key.substr(0, colon);
  const auto ends = split(text, '-');
  const uint16_t first = parse_number<uint16_t>(ends.front()).value_or(0);
  const uint16_t last = parse_number<uint16_t>(ends.back()).value_or(0);
  if (ends.size() <= 2 && first > 0 && first <= last) return {first, last, protocol};
  throw mistake(
      "after the colon comes a port from 1 to 65535 or a range such as 8000-8100, and then /tcp, /udp or "
      "nothing; not " +
      quote(text));
}

// No top-level domain is a number.
bool looks_like_addresses(std::string_view subject) {
  const std::string_view host = subject.substr(0, subject.find('/'));
  if (host.find('.') == std::string_view::npos) return false;
  return parse_number<uint64_t>(host.substr(host.rfind('.') + 1)) ||
         host.find_first_not_of("0123456789.*-") == std::string_view::npos;
}

void require_one_word(std::string_view key) {
  if (key.empty()) throw mistake("it is empty");
  if (key.find_first_of(", \t\r\n") != std::string_view::npos)
    throw mistake("it has a space or a comma; give each rule by itself");
  if (std::ranges::any_of(key, [](char byte) { return byte < ' ' || byte > '~'; }))
    throw mistake(
        "it has a character outside ASCII, which may be invisible; write such names in their xn-- form");
  if (key.find("://") != std::string_view::npos) throw mistake("give a host and perhaps a port, not a URL");
}

void require_domain(const std::string& pattern) {
  if (pattern.find('/') != std::string::npos)
    throw mistake("after a name and a slash comes tcp or udp; a path can't be checked");
  std::string filled = pattern;
  std::ranges::replace(filled, '*', 'x');
  if (!is_host_name(filled)) {
    throw mistake(
        "a name has up to 253 letters, digits, '-', '_' and '*', with single dots between labels of up to "
        "63; "
        "write subdomains as *.example.com");
  }
  if (std::cmp_greater(std::ranges::count(pattern, '*'), kMaxWildcards))
    throw mistake("a name holds at most four '*'");
}

}  // namespace

Target parse_target(std::string_view key) {
  using Kind = Target::Kind;
  require_one_word(key);
  const bool is_sandbox = boost::algorithm::istarts_with(key, kSandboxPrefix);
  if (is_sandbox) key.remove_prefix(kSandboxPrefix.size());
  if (std::ranges::count(key, ':') > 1) throw mistake("it has too many colons; sandboxes have no IPv6");
  const Ports ports = take_ports(key);
  if (key == "*" && !is_sandbox) return {Kind::everything, "*", ports};
  if (looks_like_addresses(key) && !is_sandbox) return {Kind::addresses, to_string(parse_range(key)), ports};
  const std::string name = normal_name(key);
  require_domain(name);
  if (is_sandbox) return {Kind::sandbox, name, ports};
  return {name.find_first_of(".*") == std::string::npos ? Kind::word : Kind::domain, name, ports};
}

std::string normal_name(std::string_view name) {
  if (name.ends_with('.')) name.remove_suffix(1);
  return boost::algorithm::to_lower_copy(std::string(name), std::locale::classic());
}

bool is_host_name(std::string_view name) {
  return name.size() <= kMaxNameBytes && std::ranges::all_of(split(name, '.'), [](std::string_view label) {
           return !label.empty() && label.size() <= kMaxLabelBytes &&
                  label.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_") == std::string_view::npos;
         });
}

bool name_matches(const std::string& pattern, const std::string& name) {
  return ::fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

}  // namespace dsec::net
