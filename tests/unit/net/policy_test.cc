#include "net/policy.h"

#include <gmock/gmock.h>

#include <random>

#include "base/error.h"
#include "net/proxy.h"

namespace dsec::net {
namespace {

using testing::HasSubstr;

std::vector<Grant> grants_of(const Rules& rules) {
  Settings settings;
  settings.services["judge"] = {"judge.example", 8000};
  settings.services["model"] = {"127.0.0.1", 8000};
  return compile(rules, settings, [](const std::string& name) { return "id-of-" + name; });
}

Policy policy_of(const Rules& rules) { return {grants_of(rules), {}}; }

bool opens(const Policy& policy, std::string_view address, uint16_t port = 80,
           Protocol protocol = Protocol::tcp) {
  return static_cast<bool>(policy.judge(Endpoint{parse_address(address).value_or(0), port}, protocol));
}

bool opens_name(const Policy& policy, const std::string& name, uint16_t port = 443) {
  return static_cast<bool>(policy.judge(name, port, Protocol::tcp));
}

std::string error_of(const std::string& key) {
  try {
    grants_of({{key, true}});
  } catch (const Error& error) {
    return error.what();
  }
  return "none";
}

// Nothing is sent here.
TEST(Policy, NoRuleOpensAMetadataAddress) {
  const Rules rules{{"*", true},
                    {"0.0.0.0/0", true},
                    {"169.0.0.0/8", true},
                    {"100.64.0.0/10", true},
                    {"168.63.0.0/16", true},
                    {"192.0.0.0/16", true},
                    {"pypi", true}};
  const Policy policy = policy_of(rules);
  for (const char* text :
       {"169.254.169.254", "169.254.170.2", "100.100.100.200", "168.63.129.16", "192.0.0.192"}) {
    EXPECT_FALSE(opens(policy, text)) << text;
    EXPECT_FALSE(opens(policy, text, 53, Protocol::udp)) << text;
    for (const Grant& grant : grants_of(rules))
      EXPECT_FALSE(policy.judge_resolved(grant, {parse_address(text).value_or(0), 80}, Protocol::tcp))
          << text;
    EXPECT_THAT(error_of(text), HasSubstr("no rule opens it"));
  }
  for (const char* text : {"169.253.169.254", "100.100.100.201", "168.63.129.17", "192.0.1.192"})
    EXPECT_TRUE(opens(policy, text)) << text;
}

TEST(Policy, OnlyARuleWithinAPrivateRangeOpensIt) {
  const Policy policy = policy_of({{"*", true}, {"172.0.0.0/8", true}, {"10.1.0.0/16:5432", true}});
  EXPECT_TRUE(opens(policy, "172.15.255.255"));
  EXPECT_FALSE(opens(policy, "172.16.0.0"));
  EXPECT_FALSE(opens(policy, "172.31.255.255"));
  EXPECT_TRUE(opens(policy, "10.1.2.3", 5432));
  EXPECT_FALSE(opens(policy, "10.1.2.3", 5433));
  EXPECT_FALSE(opens(policy, "255.255.255.255"));
}

TEST(Policy, FalseWinsOverEveryTrue) {
  std::mt19937 random(6);  // NOLINT(cert-msc*): the same cases each time.
  const auto any_range = [&] {
    Range range{0, 24 + static_cast<unsigned>(random() % 9)};
    range.first = address_of(203, 0, 113, random() % 256) & range.mask();
    return range;
  };
  for (int round = 0; round < 200; ++round) {
    Rules rules;
    for (int count = 0; count < 5; ++count) rules[to_string(any_range())] = random() % 3 > 0;
    const Policy policy = policy_of(rules);
    for (Address address = address_of(203, 0, 113, 0); address < address_of(203, 0, 114, 0); ++address) {
      std::array<bool, 2> is_said{};
      for (const auto& [key, allows] : rules)
        is_said.at(allows ? 1 : 0) |= parse_range(key).contains(address);
      ASSERT_EQ(opens(policy, dotted(address)), is_said[1] && !is_said[0]);
    }
  }
  EXPECT_FALSE(opens_name(policy_of({{"*", false}, {"model", true}}), "model.internal", 8000));
}

TEST(Policy, WildcardsMatchWholeNames) {
  const Policy policy =
      policy_of({{"*.Example.com", true}, {"cdn-*.net", true}, {"bad.example.com:443", false}});
  for (const char* name : {"a.example.com", "a.b.example.com", "cdn-1.net"})
    EXPECT_TRUE(opens_name(policy, name)) << name;
  for (const char* name :
       {"example.com", "aexample.com", "a.example.com.evil.org", "bad.example.com", "cdn.net"})
    EXPECT_FALSE(opens_name(policy, name)) << name;
  EXPECT_TRUE(opens_name(policy, "bad.example.com", 80));
  EXPECT_TRUE(policy.judge_lookup("bad.example.com"));
}

TEST(Policy, DockersNameMeansTheHostsOwnOfTwoServicesOnOnePort) {
  for (const bool allows_judge : {true, false}) {
    const Policy policy = policy_of({{"judge", allows_judge}, {"model", true}});
    const Policy::Verdict verdict = policy.judge("host.docker.internal", 8000, Protocol::tcp);
    ASSERT_TRUE(verdict);
    EXPECT_EQ(verdict.grant->place, "127.0.0.1");
  }
  EXPECT_FALSE(policy_of({{"*", true}, {"judge", true}}).judge_lookup("host.docker.internal"));
}

TEST(Rules, BadOnesSayWhy) {
  const std::map<std::string, std::string> cases{{"", "empty"},
                                                 {"pypi,npm", "by itself"},
                                                 {"a..com", "a name has"},
                                                 {".a.com", "*.example.com"},
                                                 {"bücher.de", "xn--"},
                                                 {std::string(64, 'a') + ".com", "a name has"},
                                                 {std::string("a\0.com", 6), "ASCII"},
                                                 {"*a*b*c*d*.com", "at most four"},
                                                 {"a.com/path", "a path can't"},
                                                 {"a.com:0", "a port from 1"},
                                                 {"a.com:65536", "a port from 1"},
                                                 {"a.com:9-8", "a port from 1"},
                                                 {"a.com:80/icmp", "a port from 1"},
                                                 {"10.0.0.256", "no IPv4"},
                                                 {"10.0.*.*", "no IPv4"},
                                                 {"10.0.0.5/8", "write 10.0.0.0/8"},
                                                 {"2001:db8::/32", "no IPv6"},
                                                 {"pypi:443", "its ports from"},
                                                 {"model.internal", "name the service itself"},
                                                 {"sandbox:", "a name has"}};
  for (const auto& [key, why] : cases) EXPECT_THAT(error_of(key), HasSubstr(why)) << key;
}

TEST(Grants, TheStoredFormStays) {
  const auto grants =
      grants_of({{"sandbox:DB:5432/TCP", true}, {"*", false}, {"model", true}, {"npm", true}});
  EXPECT_EQ(to_line(grants.front()), "deny everything * 0 65535 0  *");
  EXPECT_EQ(to_line(grants.back()), "allow sandbox db 5432 5432 6 id-of-db sandbox:DB:5432/TCP");
  for (const Grant& grant : grants) EXPECT_EQ(parse_grant(to_line(grant) + " later"), grant);
  EXPECT_THROW(parse_grant("allow novelty * 0 65535 0  *"), Error);
}

TEST(Proxy, UrlsAndExceptionsAreReadAsCurlReadsThem) {
  EXPECT_EQ(parse_proxy("Proxy.example:3128").value_or(Proxy()).server, (HostAndPort{"proxy.example", 3128}));
  EXPECT_EQ(parse_proxy("http://me:p%40ss@proxy/").value_or(Proxy()).authorization, "Basic bWU6cEBzcw==");
  EXPECT_THROW(parse_proxy("socks5://proxy:1080"), Error);
  const std::vector<std::string> exceptions{"", ".a.com", "B.com", "203.0.113.0/24"};
  for (const char* host : {"a.com", "x.a.com", "b.com", "203.0.113.9"})
    EXPECT_TRUE(is_excepted(exceptions, host)) << host;
  for (const char* host : {"xa.com", "c.com", "203.0.114.9"})
    EXPECT_FALSE(is_excepted(exceptions, host)) << host;
}

}  // namespace
}  // namespace dsec::net
