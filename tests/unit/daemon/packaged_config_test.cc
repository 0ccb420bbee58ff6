#include <fcntl.h>
#include <gmock/gmock.h>
#include <toml++/toml.h>

#include <boost/algorithm/string/replace.hpp>

#include "base/files.h"
#include "daemon/config.h"

namespace dsec::daemon {
namespace {

std::string packaged() { return read_file_at(AT_FDCWD, DSEC_PACKAGED_CONFIG); }

// A comment has a space after its mark, and a setting that is turned off has none.
std::string with_all_turned_on() {
  std::string text = boost::algorithm::replace_all_copy(packaged(), "\n# ", "\n## ");
  return boost::algorithm::replace_all_copy(text, "\n#", "\n");
}

TEST(PackagedConfig, SetsNothing) { EXPECT_EQ(parse_config(packaged(), "f"), Config()); }

TEST(PackagedConfig, ShowsEveryKey) {
  const toml::table shown = toml::parse(with_all_turned_on());
  for (const std::string_view key : config_keys()) EXPECT_TRUE(shown.at_path(key)) << key;
}

TEST(PackagedConfig, ShowsTheDefaultsButForItsExamples) {
  Config shown = parse_config(with_all_turned_on(), "f");
  shown.cgroup_parent = shown.tls_certificate = shown.tls_key = "";
  shown.store.url = shown.store.endpoint = shown.store.region = "";
  shown.cache_mb = 0;
  shown.capacity = {};
  shown.fncall.cores = 0;
  shown.fncall.languages = fncall::given_languages();
  shown.gpu.devices.reset();
  shown.vm.kernel = shown.vm.processor = "";
  shown.images.docker_config = shown.images.ca_file = "";
  shown.images.mirrors.clear();
  shown.network.proxy.reset();
  shown.network.no_proxy.reset();
  shown.network.pypi_index.reset();
  shown.network.pypi_ca_file.clear();
  shown.network.mirrors.clear();
  shown.network.services.clear();
  shown.burst_store = {};
  const cluster::Settings& cluster = shown.cluster;
  shown.cluster = {.prefix = cluster.prefix,
                   .lost_after = cluster.lost_after,
                   .burst_above = cluster.burst_above,
                   .link = cluster.link,
                   .pool = cluster.pool};
  EXPECT_EQ(shown, Config());
}

}  // namespace
}  // namespace dsec::daemon
