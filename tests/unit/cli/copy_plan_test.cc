#include "cli/copy_plan.h"

#include <map>

#include "failure.h"

namespace dsec::cli {
namespace {

using Kind = Found::Kind;

Found look_up(const std::string& path) {
  const std::map<std::string, Found> tree = {
      {".", {Kind::directory}},
      {"/", {Kind::directory}},
      {"/dir", {Kind::directory}},
      {"/dir/file", {Kind::file}},
      {"/null", {Kind::other}},
      {"/to-dir", {Kind::link, "dir"}},
      {"/loop", {Kind::link, "loop"}},
      {"/to-file", {Kind::link, "/dir/file"}},
      {"/dangles", {Kind::link, "dir/new"}},
  };
  const auto found = tree.find(path);
  return found == tree.end() ? Found{} : found->second;
}

Placement file_to(const std::string& destination) { return place_copy("a/f", false, destination, look_up); }

Placement directory_to(const std::string& destination, const std::string& source = "a/d") {
  return place_copy(source, true, destination, look_up);
}

TEST(PlaceCopy, OfAFile) {
  EXPECT_EQ(file_to("/dir"), (Placement{"/dir", "f"}));
  EXPECT_EQ(file_to("/dir//"), (Placement{"/dir", "f"}));
  EXPECT_EQ(file_to("/"), (Placement{"/", "f"}));
  EXPECT_EQ(file_to("/dir/file"), (Placement{"/dir", "file"}));
  EXPECT_EQ(file_to("new"), (Placement{".", "new"}));
  EXPECT_THAT([] { file_to("/new/"); }, FailsWith(Code::file_error, "No such file"));
  EXPECT_THAT([] { file_to("/new/f"); }, FailsWith(Code::file_error, "No such file"));
  EXPECT_THAT([] { file_to("/dir/file/"); }, FailsWith(Code::file_error, "Not a directory"));
  EXPECT_THAT([] { file_to("/null"); }, FailsWith(Code::file_error, "neither"));
}

TEST(PlaceCopy, OfADirectory) {
  EXPECT_EQ(directory_to("/dir"), (Placement{"/dir", "d"}));
  EXPECT_EQ(directory_to("/dir", "a/d/"), (Placement{"/dir", "d"}));
  EXPECT_EQ(directory_to("/new/"), (Placement{"/", "new"}));
  EXPECT_EQ(directory_to("/new", "a/d/."), (Placement{"/", "new"}));
  for (const char* contents : {"a/d/.", ".", "..", "/"}) {
    EXPECT_EQ(directory_to("/dir", contents), (Placement{"/dir", ""})) << contents;
  }
  EXPECT_THAT([] { directory_to("/dir/file"); }, FailsWith(Code::file_error, "Not a directory"));
}

TEST(PlaceCopy, FollowsALinkAtTheDestination) {
  EXPECT_EQ(file_to("/to-dir"), (Placement{"/dir", "f"}));
  EXPECT_EQ(file_to("/to-dir/new"), (Placement{"/dir", "new"}));
  EXPECT_EQ(file_to("/to-file"), (Placement{"/dir", "file"}));
  EXPECT_EQ(file_to("/dangles"), (Placement{"/dir", "new"}));
  EXPECT_THAT([] { file_to("/loop"); }, FailsWith(Code::file_error, "symbolic links"));
}

TEST(CopySide, IsLocalUnlessItStartsWithAnId) {
  for (const char* local : {"f", "-", "./a:b", "/a:b", "d/a:b", ":b"}) {
    EXPECT_EQ(parse_location(local).sandbox, "");
    EXPECT_EQ(parse_location(local).path, local);
  }
  EXPECT_EQ(parse_location("id:/a:b").sandbox, "id");
  EXPECT_EQ(parse_location("id:/a:b").path, "/a:b");
  EXPECT_THAT([] { parse_location("id:"); }, FailsWith(Code::invalid_argument, "no path"));
}

}  // namespace
}  // namespace dsec::cli
