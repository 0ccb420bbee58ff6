#include "node/requests.h"

#include <gmock/gmock.h>

namespace dsec::node {
namespace {

using testing::ElementsAre;

TEST(Requests, AProgramIsSoughtOnTheCommandsOwnPath) {
  const Setting sandbox{.env = {{"PATH", "/sandbox"}}, .workdir = "/repo"};
  EXPECT_THAT(make_run(sandbox, {.argv = {"t"}}).programs, ElementsAre("/sandbox/t"));
  EXPECT_THAT(make_run(sandbox, {.argv = {"t"}, .env = {{"PATH", "/a/::bin"}}, .cwd = "sub"}).programs,
              ElementsAre("/a/t", "/repo/sub/t", "/repo/sub/bin/t"));
  EXPECT_THAT(make_run(sandbox, {.argv = {"./t"}}).programs, ElementsAre("/repo/./t"));
}

TEST(Requests, OnlyACommandTooLongForAnArgumentBecomesAScript) {
  const std::string longest(kMaxArgumentBytes, ':');
  EXPECT_EQ(make_run({}, {.command = longest}).argv.back(), longest);
  EXPECT_TRUE(make_run({}, {.command = longest + ":"}).script.ends_with(longest + ":"));
}

TEST(Requests, TheShortestTimeoutIsStillOne) {
  EXPECT_EQ(make_run({}, {.command = "", .timeout = 1e-9}).timeout_us, 1);
}

}  // namespace
}  // namespace dsec::node
