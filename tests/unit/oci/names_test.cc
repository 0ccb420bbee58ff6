#include "oci/names.h"

#include <gmock/gmock.h>

#include "oci/challenge.h"
#include "web/url.h"

namespace dsec::oci {
namespace {

using web::is_loopback;
using web::parse_url;
using web::Url;

std::string place_of(std::string_view reference, std::string_view default_registry = "docker.io") {
  const std::optional<Remote> remote = locate(reference, default_registry);
  return remote ? remote->text() : "nowhere";
}

TEST(Names, AreFoundWhereDockerFindsThem) {
  EXPECT_EQ(place_of("python"), "docker.io/library/python:latest");
  EXPECT_EQ(place_of("a.b:3.12"), "docker.io/library/a.b:3.12");
  EXPECT_EQ(place_of("team/app"), "docker.io/team/app:latest");
  EXPECT_EQ(place_of("index.docker.io/python:3"), "docker.io/library/python:3");
  EXPECT_EQ(place_of("localhost/app"), "localhost/app:latest");
  EXPECT_EQ(place_of("[::1]:5000/app"), "[::1]:5000/app:latest");
  EXPECT_EQ(place_of("Hub.Test/a/b:C", ""), "hub.test/a/b:C");
  EXPECT_EQ(place_of("python", "hub.test"), "hub.test/python:latest");
  EXPECT_EQ(place_of("team/app", ""), "nowhere");
  EXPECT_EQ(place_of("sha256:" + std::string(64, '0')), "nowhere");
  EXPECT_EQ(locate("python", "docker.io")->name, "python:latest");
  EXPECT_EQ(api_host("docker.io"), "registry-1.docker.io");
}

TEST(Url, IsLoopbackOnlyIfItsSpellingSaysSo) {
  for (const char* host : {"localhost", "localhost:5000", "127.8.9.1:1", "[::1]:5"}) {
    EXPECT_TRUE(is_loopback(host)) << host;
  }
  for (const char* host : {"localhost.test", "127.0.0.1.test", "128.0.0.1", "[::12]", "a.test:127"}) {
    EXPECT_FALSE(is_loopback(host)) << host;
  }
}

TEST(Url, HasAnOriginOfSchemeHostAndPort) {
  const Url base = *parse_url("https://a.test/v2/x");
  const auto is_same = [&](const char* text) { return parse_url(text, base.text)->has_origin_of(base); };
  for (const char* text : {"/y", "?q", "HTTPS://A.test:443/y"}) EXPECT_TRUE(is_same(text)) << text;
  for (const char* text : {"http://a.test/", "https://a.test:444/", "//b.test/", "https://a.test@b.test/"}) {
    EXPECT_FALSE(is_same(text)) << text;
  }
}

TEST(Challenges, MayShareAHeaderAndHoldCommas) {
  Challenges found;
  parse_challenges(R"(Basic realm="a\"b", BEARER Realm = "https://t/?a=1" ,scope="r:x:pull,push",service=s)",
                   found);
  const Challenges expected{
      {"basic", {{"realm", "a\"b"}}},
      {"bearer", {{"realm", "https://t/?a=1"}, {"scope", "r:x:pull,push"}, {"service", "s"}}}};
  EXPECT_EQ(found, expected);
  for (const char* nonsense : {"=", "\"", "a=\"\\", ",,= ="}) parse_challenges(nonsense, found);
  EXPECT_EQ(found.at("bearer"), expected.at("bearer"));
}

}  // namespace
}  // namespace dsec::oci
