#include "daemon/config.h"

#include "support/errors.h"

namespace dsec::daemon {
namespace {

using testing::ElementsAre;

bool refuses(std::string_view toml, const std::string& naming) {
  return test::fails_with(Code::invalid_argument, naming, [&] { parse_config(toml, "/etc/dsec.toml"); });
}

TEST(Config, AnEmptyFileGivesTheDefaults) { EXPECT_EQ(parse_config("", "f").data_dir, "/var/lib/dsec"); }

TEST(Config, AFileFromWindowsReadsLikeAnyOther) {
  const Config config = parse_config(
      "\xEF\xBB\xBF"
      "Data_Dir = 'data'\r\nlisten = 'unix:///s'\r\ncgroup_parent = '/batch'\r\n[CONTAINER]\r\nloop_devices "
      "= true",
      "/etc/dsec/dsec.toml");
  EXPECT_EQ(config.data_dir, "/etc/dsec/data");
  EXPECT_THAT(config.listen, ElementsAre("unix:///s"));
  EXPECT_EQ(config.cgroup_parent, "/batch");
  EXPECT_TRUE(config.loop_devices);
}

TEST(Config, AMistakeIsNamedWithItsLine) {
  EXPECT_TRUE(refuses("\n\ndatadir = 'x'", "/etc/dsec.toml:3: unknown key 'datadir'"));
  EXPECT_TRUE(refuses("[container]\nloop_devices = 1", ":2: container.loop_devices must be true or false"));
  EXPECT_TRUE(refuses("listen = ['unix:///s',\n 3]", ":2: listen must be a string"));
  EXPECT_TRUE(refuses("listen = []", ":1: listen must be"));
  EXPECT_TRUE(refuses("cgroup_parent = '/a/../..'", ":1: cgroup_parent must be"));
  EXPECT_TRUE(refuses("\ndata_dir = 'open", "/etc/dsec.toml:2: "));
}

}  // namespace
}  // namespace dsec::daemon
