#include "cli/endpoint.h"

#include "cli/client.h"
#include "failure.h"

namespace dsec::cli {
namespace {

TEST(Endpoint, TakesASocketsPathAsItIs) {
  EXPECT_EQ(parse_endpoint("unix:///tmp/a b/%20?.sock").socket_path, "/tmp/a b/%20?.sock");
  EXPECT_EQ(parse_endpoint("UNIX:///s").socket_path, "/s");
}

TEST(Endpoint, TakesHostsAndPorts) {
  const Endpoint six = parse_endpoint("HTTP://[::1]:7000/");
  EXPECT_EQ(six.host, "::1");
  EXPECT_EQ(six.port, "7000");
  EXPECT_EQ(six.authority, "[::1]:7000");
  EXPECT_EQ(parse_endpoint("http://localhost").port, "80");
  EXPECT_EQ(parse_endpoint("https://localhost").port, "443");
}

TEST(Endpoint, RefusesTheRest) {
  EXPECT_THAT([] { parse_endpoint("ssh://localhost"); }, FailsWith(Code::unsupported, "DSEC_ENDPOINT"));
  for (const char* url : {"", "/run/dsec.sock", "localhost:80", "unix://relative", "http://", "http://h/v1",
                          "http://h:99999", "http://u:p@h", "http://h?q", "http://h\r\nX: y"}) {
    EXPECT_THAT([&] { parse_endpoint(url); }, FailsWith(Code::invalid_argument, "DSEC_ENDPOINT")) << url;
  }
  EXPECT_THAT([] { parse_endpoint("unix:///" + std::string(107, 'x')); },
              FailsWith(Code::invalid_argument, "107"));
}

TEST(Endpoints, ArePartedByCommasUnlessInAPath) {
  const std::vector<Endpoint> all = parse_endpoints("http://a:1, https://b,http://a:1,");
  ASSERT_EQ(all.size(), 2);
  EXPECT_EQ(all[1].url, "https://b");
  EXPECT_EQ(parse_endpoints("unix:///a,b").at(0).socket_path, "/a,b");
  for (const char* urls : {",", "http://a,b", "http://a,unix:///s"}) {
    EXPECT_THAT([&] { parse_endpoints(urls); }, FailsWith(Code::invalid_argument, "DSEC_ENDPOINT")) << urls;
  }
}

TEST(Endpoints, KeepToOneThatIsWell) {
  std::string well = "a";
  Endpoints endpoints(parse_endpoints("http://a,http://b,http://c"), [&](const Endpoint& endpoint) {
    if (endpoint.host != well) throw Error(Code::unavailable, "down");
  });
  EXPECT_EQ(endpoints.choose().host, "a");
  well = "b";
  EXPECT_EQ(endpoints.choose().host, "a");
  endpoints.doubt();
  EXPECT_EQ(endpoints.choose().host, "b");
  well = "none";
  endpoints.leave(endpoints.current());
  for (const char* url : {"http://a", "http://b", "http://c"}) {
    EXPECT_THAT([&] { endpoints.choose(); }, FailsWith(Code::unavailable, url));
  }
}

TEST(Client, RefusesATokenThatWouldAddAHeader) {
  EXPECT_THAT([] { Client(parse_endpoints("unix:///s"), "a\r\nX:y"); },
              FailsWith(Code::invalid_argument, "DSEC_TOKEN"));
}

TEST(Client, EscapesAllThatHasMeaningInAUrl) {
  EXPECT_EQ(escape("a/b c+&=%\xff"), "a%2Fb%20c%2B%26%3D%25%FF");
}

}  // namespace
}  // namespace dsec::cli
