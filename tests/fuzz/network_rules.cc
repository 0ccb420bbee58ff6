// A host that a sandbox asks for, and then a rule on each line. A '!' before a rule makes it False.

#include "net/cutoff.h"
#include "net/policy.h"
#include "target.h"

namespace dsec::fuzz {
namespace {

using namespace net;

const Settings kSettings{
    .mirrors = {{"company", {parse_target("*.company.test"), parse_target("10.1.0.0/16")}}},
    .services = {{"model", {"127.0.0.1", 8000}}},
    .closed = {parse_range("10.9.0.0/16")}};

void require_closed(const Policy& policy, const Range& range, uint16_t port) {
  for (const Address address : {range.first, range.first | ~range.mask()}) {
    for (const Protocol protocol : {Protocol::tcp, Protocol::udp})
      REQUIRE(!policy.judge(Endpoint{address, port}, protocol));
  }
}

// False always wins, and no rule opens the host.
void require_denials(const Policy& policy, const Grant& grant) {
  const uint16_t port = grant.ports.first;
  for (const ClosedRange& closed : kClosedRanges) require_closed(policy, closed.range, port);
  require_closed(policy, kSettings.closed[0], port);
  if (grant.allows || grant.kind == Grant::Kind::hidden) return;
  const Protocol protocol = grant.ports.protocol == Protocol::any ? Protocol::tcp : grant.ports.protocol;
  if (grant.kind == Grant::Kind::addresses) {
    REQUIRE(!policy.judge(Endpoint{parse_range(grant.subject).first, port}, protocol));
  } else {
    std::string name = grant.subject;
    std::ranges::replace(name, '*', 'x');
    REQUIRE(!policy.judge(name, port, protocol));
  }
}

}  // namespace

bool examine(std::string_view input) {
  const std::string host = normal_name(take_line(input));
  Rules rules;
  while (!input.empty()) {
    const std::string_view line = take_line(input);
    rules.emplace(line.substr(line.starts_with('!') ? 1 : 0), !line.starts_with('!'));
  }
  const auto grants = unless_refused({Code::invalid_argument, Code::limit_exceeded}, [&] {
    return compile(rules, kSettings, [](const std::string& name) { return "sb-" + name; });
  });
  if (!grants) return false;
  REQUIRE(grants->size() <= kMaxRules);
  const Policy policy(*grants, kSettings.closed);
  for (const Grant& grant : *grants) {
    // So the gateway enforces what the node compiled.
    REQUIRE(!has_any(to_line(grant), "\n") && parse_grant(to_line(grant)) == grant);
    require_denials(policy, grant);
  }
  const Policy::Verdict verdict = policy.judge(host, 443, Protocol::tcp);
  REQUIRE(verdict ? verdict.grant->allows && policy.judge_lookup(host) : !verdict.refusal.empty());
  const Cutoff cutoff(*grants);
  if (const auto package = normal_package(host)) {
    REQUIRE(normal_package(*package) == package);
    const std::string* const key = cutoff.hides_package(*package);
    REQUIRE(key == nullptr || !rules.at(*key));
  }
  return true;
}

std::vector<std::string> seeds() {
  return {"a.b.test\n*.b.test:443/tcp\n!c.b.test\n10.0.0.0/8:1-99/udp\n!10.2.3.4",
          "a_b\npypi\n!pypi:A.*\n!pypi:>2024-03-01\n!pypi:>2024-03-01T12:00:00.5+01:00",
          "model.internal\n*\nmodel\ncompany\n!apt\nsandbox:db:5432"};
}

}  // namespace dsec::fuzz
