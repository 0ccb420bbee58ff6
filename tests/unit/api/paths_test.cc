#include <gmock/gmock.h>

#include "http/exchange.h"

namespace dsec::api {
namespace {

TEST(Paths, MatchSegmentBySegment) {
  const http::Request request{.path = {"v1", "a/b", "log", ""}};
  EXPECT_TRUE(request.has_path("v1/*/log/*"));
  for (const char* const other : {"v1/*/log", "v1/a/b/log/*", "v1/*/log/*/*", "v1/*/lo/*", ""})
    EXPECT_FALSE(request.has_path(other)) << other;
  EXPECT_EQ(*request.segment_at_star("v1/*/log/*"), "a/b");
  EXPECT_EQ(*request.segment_at_star("v1/*/log/*", 1), "");
  EXPECT_EQ(request.segment_at_star("v1/*/log/*", 2), nullptr);
  EXPECT_FALSE(http::Request().has_path("*"));
}

}  // namespace
}  // namespace dsec::api
