#include <gmock/gmock.h>
#include <yaml-cpp/yaml.h>

#include <boost/algorithm/string/case_conv.hpp>
#include <filesystem>
#include <regex>

#include "api/route.h"

namespace dsec::api {
namespace {

// The end-to-end walk tries every operation of the file, so a route must be there to exist.
TEST(Routes, AreJustThoseOfTheOpenApiFileAndNeedWhatItSays) {
  const auto file = std::filesystem::canonical(__FILE__).parent_path() / "../../../docs/openapi.yaml";
  std::map<std::string, std::string> documented;
  for (const auto& path : YAML::LoadFile(file)["paths"]) {
    const std::string pattern =
        std::regex_replace(path.first.as<std::string>().substr(1), std::regex(R"(\{\w+\})"), "*");
    for (const auto& operation : path.second) {
      const std::string method = boost::to_upper_copy(operation.first.as<std::string>());
      if (method != "PARAMETERS" && pattern != "healthz")
        documented[method + " " + pattern] = operation.second["x-right"].as<std::string>();
    }
  }
  for (const Route& route : all_routes()) {
    const std::string name = std::string(route.method) + " " + std::string(route.path);
    const auto found = documented.extract(name);
    ASSERT_TRUE(found) << name;
    EXPECT_TRUE(route.need.on == Need::On::subject || route.need.on == Need::On::worker ||
                found.mapped() == iam::name_of(route.need.right))
        << name;
    EXPECT_EQ(route.need.on == Need::On::sandbox, route.path.starts_with("v1/sandboxes/")) << name;
  }
  EXPECT_THAT(documented, testing::IsEmpty());
}

}  // namespace
}  // namespace dsec::api
