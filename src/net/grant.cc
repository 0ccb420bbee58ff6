#include "net/grant.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "net/cutoff.h"

namespace dsec::net {
namespace {

using Kind = Grant::Kind;

constexpr auto kKindNames = std::to_array<std::string_view>(
    {"everything", "addresses", "domain", "mirror", "service", "sandbox", "index", "hidden", "node"});
constexpr size_t kLineFields = 8;
constexpr const char* kDockersHostName = "host.docker.internal";

class Compiler {
 public:
  Compiler(const Settings& settings, const FindSandbox& find_sandbox)
      : settings_(settings), find_sandbox_(find_sandbox) {}

  void add_rule(const std::string& key, bool allows) {
    rule_ = {.allows = allows, .key = key};
    if (const auto hidden = parse_hiding(key)) return add_hidden(*hidden);
    const Target target = parse_target(key);
    switch (target.kind) {
      case Target::Kind::everything:
        return add(Kind::everything, target.subject, target.ports);
      case Target::Kind::addresses:
        return add_addresses(target);
      case Target::Kind::domain:
        return add_domain(target);
      case Target::Kind::word:
        return add_word(target);
      case Target::Kind::sandbox:
        return add_sandbox(target);
    }
  }

  // Where something of PyPI is hidden, the node's index takes the place of its hosts.
  void add_index() {
    std::string hidden;
    for (const Grant& grant : grants_) {
      if (grant.kind == Kind::hidden) hidden += grant.subject + " ";
    }
    const auto is_pypi = [](const Grant& grant) { return normal_name(grant.key) == "pypi"; };
    if (hidden.empty() ||
        std::ranges::any_of(grants_, [&](const Grant& grant) { return is_pypi(grant) && !grant.allows; }))
      return;
    if (std::erase_if(grants_, is_pypi) == 0)
      throw Error(Code::invalid_argument,
                  "a network rule that hides a part of PyPI needs the rule 'pypi': True beside it");
    const bool has_own_mirror = settings_.mirrors.contains("pypi") || settings_.services.contains("pypi");
    if (has_own_mirror && !settings_.pypi_index)
      throw Error(
          Code::unsupported,
          "this node has a pypi mirror of its own, and hides packages only with network.pypi_index set");
    rule_ = {.allows = true, .key = "pypi"};
    add(Kind::index, kIndexHost, {80, 80, Protocol::tcp}, std::to_string(std::hash<std::string>()(hidden)));
    rule_ = {.key = std::ranges::find(grants_, Kind::hidden, &Grant::kind)->key};
    for (const Target& host : upstream_hosts())
      host.kind == Target::Kind::addresses ? add_addresses(host) : add(Kind::mirror, host.subject, {});
  }

  std::vector<Grant> take() { return std::move(grants_); }

 private:
  void add(Kind kind, const std::string& subject, const Ports& ports, const std::string& place = {}) {
    if (grants_.size() == kMaxRules) {
      throw Error(Code::limit_exceeded,
                  fmt::format("there may be {} rules, with each host of a mirror counted as one", kMaxRules));
    }
    grants_.push_back({kind, rule_.allows, subject, ports, place, rule_.key});
  }

  void add_addresses(const Target& target) {
    const Range range = parse_range(target.subject);
    for (const auto& [closed, what] : kClosedRanges) {
      if (!rule_.allows || !closed.contains(range)) continue;
      throw Error(
          Code::invalid_argument,
          fmt::format("{} is {}, and no rule opens it; name a server of the host under [network.services] in "
                      "the node's config, and a sandbox as sandbox:NAME",
                      to_string(closed), what));
    }
    if (rule_.allows &&
        std::ranges::any_of(settings_.closed, [&](const Range& closed) { return closed.contains(range); }))
      throw Error(Code::invalid_argument, "the node's config closes these addresses");
    add(Kind::addresses, target.subject, target.ports);
  }

  // These would be looked up as any other name is, and never found.
  void add_domain(const Target& target) {
    const bool is_ours = target.subject == kDockersHostName ||
                         std::ranges::any_of(settings_.services, [&](const auto& service) {
                           return target.subject == service.first + ".internal";
                         });
    if (is_ours && rule_.allows)
      throw Error(Code::invalid_argument, "name the service itself; " + known_words());
    add(Kind::domain, target.subject, target.ports);
  }

  void add_word(const Target& target) {
    const auto service = settings_.services.find(target.subject);
    const auto& mirrors = settings_.mirrors.contains(target.subject) ? settings_.mirrors : default_mirrors();
    if (service == settings_.services.end() && !mirrors.contains(target.subject))
      throw Error(Code::invalid_argument, "this node has no such mirror or service; " + known_words());
    if (target.ports != Ports())
      throw Error(Code::invalid_argument, "a mirror or a service has its ports from the node's config");
    if (service != settings_.services.end()) {
      const auto& [host, port] = service->second;
      const Ports ports{port, port, Protocol::tcp};
      add(Kind::service, service->first + ".internal", ports, host);
      if (service_at_dockers_name(port) == service->first) add(Kind::service, kDockersHostName, ports, host);
      return;
    }
    for (const Target& host : mirrors.at(target.subject))
      host.kind == Target::Kind::addresses ? add_addresses(host)
                                           : add(Kind::mirror, host.subject, host.ports);
  }

  void add_hidden(const std::string& subject) {
    if (rule_.allows) throw Error(Code::invalid_argument, "it can only be False, which hides what it names");
    add(Kind::hidden, subject, {});
  }

  std::vector<Target> upstream_hosts() const {
    std::vector<Target> hosts = default_mirrors().at("pypi");
    if (const auto own = settings_.mirrors.find("pypi"); own != settings_.mirrors.end())
      hosts.insert(hosts.end(), own->second.begin(), own->second.end());
    try {
      if (settings_.pypi_index) hosts.push_back(parse_mirror_host(*settings_.pypi_index));
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): no sandbox reaches that host in any case.
    }
    return hosts;
  }

  void add_sandbox(const Target& target) {
    add(Kind::sandbox, target.subject, target.ports, find_sandbox_(target.subject));
  }

  // Of several on one port, Docker's name means the first that is on the host's loopback, or else the first.
  const std::string& service_at_dockers_name(uint16_t port) const {
    const auto rank = [&](const auto& service) {
      return std::pair(service.second.port != port, !is_loopback(service.second.host));
    };
    return std::ranges::min_element(settings_.services, {}, rank)->first;
  }

  std::string known_words() const {
    std::set<std::string> words;
    for (const auto& mirror : default_mirrors()) words.insert(mirror.first);
    for (const auto& mirror : settings_.mirrors) words.insert(mirror.first);
    for (const auto& service : settings_.services) words.insert(service.first);
    return fmt::format("it has {}", fmt::join(words, ", "));
  }

  const Settings& settings_;
  const FindSandbox& find_sandbox_;
  Grant rule_;
  std::vector<Grant> grants_;
};

void for_each_rule(const Rules& rules,
                   const std::function<void(const std::string& key, bool allows)>& visit) {
  for (const auto& [key, allows] : rules) {
    try {
      visit(key, allows);
    } catch (const Error& error) {
      throw error.within("the network rule " + quote(key));
    }
  }
}

}  // namespace

std::string to_line(const Grant& grant) {
  return fmt::format("{} {} {} {} {} {} {} {}", grant.allows ? "allow" : "deny",
                     kKindNames.at(static_cast<size_t>(grant.kind)), grant.subject, grant.ports.first,
                     grant.ports.last, static_cast<int>(grant.ports.protocol), grant.place, grant.key);
}

Grant parse_grant(std::string_view line) {
  const auto fields = split(line, ' ');
  if (fields.size() >= kLineFields) {
    const auto* const kind = std::ranges::find(kKindNames, fields[1]);
    const auto first = parse_number<uint16_t>(fields[3]);
    const auto last = parse_number<uint16_t>(fields[4]);
    const auto protocol = parse_number<uint8_t>(fields[5]);
    if (kind != kKindNames.end() && first && last && protocol) {
      return {
          static_cast<Kind>(kind - kKindNames.begin()),      fields[0] == "allow",   std::string(fields[2]),
          {*first, *last, static_cast<Protocol>(*protocol)}, std::string(fields[6]), std::string(fields[7])};
    }
  }
  throw Error(Code::unreadable_data, "a network rule is of an unknown form: " + quote(line));
}

std::string grant_of_node(const char* host) {
  return to_line({Kind::node, true, host, {80, 80, Protocol::tcp}, host, host});
}

bool grants_index(const std::vector<std::string>& lines) {
  return std::ranges::any_of(lines, [](const std::string& line) { return line.starts_with("allow index "); });
}

std::optional<std::string> first_sandbox_named(const Rules& rules) {
  std::optional<std::string> name;
  for_each_rule(rules, [&](const std::string& key, bool allows) {
    if (name || parse_hiding(key)) return;
    if (const Target target = parse_target(key); allows && target.kind == Target::Kind::sandbox)
      name = target.subject;
  });
  return name;
}

std::vector<Grant> compile(const Rules& rules, const Settings& settings, const FindSandbox& find_sandbox) {
  Compiler compiler(settings, find_sandbox);
  for_each_rule(rules, [&](const std::string& key, bool allows) { compiler.add_rule(key, allows); });
  compiler.add_index();
  return compiler.take();
}

}  // namespace dsec::net
