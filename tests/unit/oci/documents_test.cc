#include "oci/documents.h"

#include <gmock/gmock.h>

namespace dsec::oci {
namespace {

TEST(Config, HasOnlyUtf8AsGoWouldReadIt) {
  const Config config =
      parse_config("{\"architecture\": \"a\xff\", \"config\": {\"Env\": [\"A=\xff\", \"B=é\"]}}");
  EXPECT_THAT(config.defaults.env, testing::ElementsAre("A=\uFFFD", "B=é"));
  EXPECT_EQ(config.platform.architecture, "a\uFFFD");
}

}  // namespace
}  // namespace dsec::oci
