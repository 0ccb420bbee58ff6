#include "cli/detach_keys.h"

#include "failure.h"

namespace dsec::cli {
namespace {

TEST(DetachKeys, AreSpelledAsInDocker) {
  EXPECT_EQ(parse_keys("ctrl-p,CTRL-Q,x,ctrl-]"), "\x10\x11x\x1d");
  EXPECT_EQ(parse_keys(""), "");
  for (const char* names : {"ctrl-", "ctrl-1", "ctrl-pp", "esc", "a,"}) {
    EXPECT_THAT([&] { parse_keys(names); }, FailsWith(Code::invalid_argument, "ctrl-p")) << names;
  }
}

TEST(DetachKeys, AFalseStartIsPassedOn) {
  KeyFinder finder("pq");
  EXPECT_EQ(finder.filter("ap"), "a");
  EXPECT_EQ(finder.filter("bpp"), "pbp");
  EXPECT_FALSE(finder.is_found());
  EXPECT_EQ(finder.filter("qz"), "");
  EXPECT_TRUE(finder.is_found());
}

TEST(DetachKeys, NoneAreNeverFound) {
  KeyFinder finder("");
  EXPECT_EQ(finder.filter("pq"), "pq");
  EXPECT_FALSE(finder.is_found());
}

}  // namespace
}  // namespace dsec::cli
