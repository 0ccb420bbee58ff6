#include "cli/requests.h"

#include "failure.h"

namespace dsec::cli {
namespace {

TEST(Size, IsReadAsDockerDoes) {
  EXPECT_EQ(parse_mebibytes("512m"), 512);
  EXPECT_EQ(parse_mebibytes("1.5G"), 1536);
  EXPECT_EQ(parse_mebibytes("2GiB"), 2048);
  EXPECT_EQ(parse_mebibytes("65536kb"), 64);
  EXPECT_EQ(parse_mebibytes("33554432"), 32);
}

TEST(Size, RefusesTheRest) {
  for (const char* size : {"", "m", "512", "-1g", "1x", "1e3m", "nan", "infm", "1g ", "99999999999999999t"}) {
    EXPECT_THAT([&] { parse_mebibytes(size); }, FailsWith(Code::invalid_argument, "512m")) << size;
  }
}

}  // namespace
}  // namespace dsec::cli
