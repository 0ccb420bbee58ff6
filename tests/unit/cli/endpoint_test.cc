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

TEST(Client, RefusesATokenThatWouldAddAHeader) {
  EXPECT_THAT([] { Client(parse_endpoint("unix:///s"), "a\r\nX:y"); },
              FailsWith(Code::invalid_argument, "DSEC_TOKEN"));
}

TEST(Client, EscapesAllThatHasMeaningInAUrl) {
  EXPECT_EQ(escape("a/b c+&=%\xff"), "a%2Fb%20c%2B%26%3D%25%FF");
}

}  // namespace
}  // namespace dsec::cli
