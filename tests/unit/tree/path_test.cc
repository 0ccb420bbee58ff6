#include "tree/path.h"

#include "support/errors.h"

namespace dsec::test {
namespace {

TEST(NormalPath, DropsWhatMeansNothing) {
  for (const char* const name : {"/bin/t", "./bin//t", "bin/t/", "bin/./t"})
    EXPECT_EQ(tree::normal_path(name), "bin/t");
  for (const char* const name : {"", ".", "./", "/"}) EXPECT_EQ(tree::normal_path(name), "");
  EXPECT_EQ(tree::normal_path(".../..a"), ".../..a");
}

TEST(NormalPath, RefusalsNameTheMember) {
  std::string deep;
  while (deep.size() <= 4096) deep += "name/";
  for (const std::string& name : {std::string("../t"), std::string("a/../t"), std::string(256, 'n'), deep}) {
    EXPECT_TRUE(fails_with(Code::invalid_archive, name.substr(0, 50), [&] { tree::normal_path(name); }));
  }
  EXPECT_TRUE(fails_with(Code::invalid_archive, "a\\x00b", [] { tree::normal_path({"a\0b", 3}); }));
}

}  // namespace
}  // namespace dsec::test
