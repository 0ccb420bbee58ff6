#include "mounted.h"

namespace dsec::test {
namespace {

using testing::ElementsAre;
using Stacking = KernelTest;

Items debian() {
  return {dir("usr"),
          dir("usr/bin"),
          file("usr/bin/sh", "sh"),
          soft("bin", "usr/bin"),
          dir("tmp", 01777),
          dir("root", 0700),
          dir("etc"),
          dir("repo"),
          dir("run"),
          soft("var/run", "/run"),
          soft("gone", "nowhere"),
          dir("home/ann").with_owner(1000).with_xattr("user.a", "b")};
}

// Not by walk(), which passes over a name that is listed but can't be opened.
std::vector<std::string> listing(const Mounted& mounted, const std::string& path) {
  return names_in(open_at(AT_FDCWD, mounted.path() + path, O_PATH).get());
}

TEST_F(Stacking, WhatWasDeletedStaysDeleted) {
  const Items old = {file("p/q/old")};
  const Items added = {file("p/q/new")};
  for (const std::vector<Items>& layers :
       std::vector<std::vector<Items>>{{old, {file(".wh.p")}, added},
                                       {old, {file("p/.wh..wh..opq")}, added},
                                       {old, {file("p/q/new"), file("p/.wh..wh..opq")}},
                                       {old, {file(".wh.p"), file("p/q/new")}},
                                       {old, {file("p/q/new"), file(".wh.p")}},
                                       {old,
                                        {file("p/q/new"), file("p/q/.wh.new"), file("p/q/.wh.old"),
                                         dir(".wh..wh.plnk"), file(".wh..wh.plnk/1", "x")}},
                                       {old, {file(".wh..wh..opq")}, added}}) {
    const Mounted mounted(*stack_of(layers));
    EXPECT_THAT(listing(mounted, "/"), ElementsAre("p"));
    EXPECT_THAT(listing(mounted, "/p"), ElementsAre("q"));
    EXPECT_THAT(listing(mounted, "/p/q"), ElementsAre("new"));
  }
}

TEST_F(Stacking, AWhiteoutOverNothingIsNoName) {
  const auto stack = stack_of({{file("a")}, {file(".wh.b"), file("only/.wh.c")}});
  fsck(stack->volumes.at(1));
  const Mounted mounted(*stack);
  EXPECT_THAT(listing(mounted, "/"), ElementsAre("a", "only"));
  EXPECT_THAT(listing(mounted, "/only"), ElementsAre());
  mounted.sh("rmdir only");
}

TEST_F(Stacking, ADirectoryOverALinkLandsInItsTarget) {
  for (const Items& workspace : {Items{file("bin/tool", "tool"), file("var/run/pid", "1")},
                                 Items{dir("bin", 0700), file("bin/tool", "tool"), dir("var"), dir("var/run"),
                                       file("var/run/pid", "1")}}) {
    const auto stack = stack_of({debian(), workspace});
    EXPECT_EQ(stack->volumes[1].blobs, store_->stack({"layer1"})->volumes[0].blobs);
    const Mounted mounted(*stack);
    EXPECT_EQ(mounted.read("bin/sh") + mounted.read("bin/tool") + mounted.read("usr/bin/tool"), "shtooltool");
    EXPECT_EQ(mounted.read("run/pid"), "1");
    mounted.sh("test -L bin; test -L var/run; test $(stat -c %a usr/bin) = 755");
  }
}

TEST_F(Stacking, MovedAndRealPathsMerge) {
  const Mounted mounted(*stack_of({debian(),
                                   {file("bin/both", "moved"), file("usr/bin/both", "real"), file("bin/d/a"),
                                    file("usr/bin/d/b"), hard("again", "bin/d/a"), file("bin/.wh.sh")}}));
  EXPECT_EQ(mounted.read("bin/both"), "real");
  EXPECT_THAT(listing(mounted, "/usr/bin"), ElementsAre("both", "d"));
  EXPECT_THAT(listing(mounted, "/usr/bin/d"), ElementsAre("a", "b"));
  mounted.sh("test again -ef usr/bin/d/a");
}

TEST_F(Stacking, ALinkIsReplacedWhenItLeadsNowhereOrTheLayerSaysSo) {
  const Mounted mounted(*stack_of({debian(), {file("gone/f"), file("bin/.wh..wh..opq"), file("bin/tool")}}));
  EXPECT_THAT(listing(mounted, "/gone"), ElementsAre("f"));
  EXPECT_THAT(listing(mounted, "/bin"), ElementsAre("tool"));
  EXPECT_THAT(listing(mounted, "/usr/bin"), ElementsAre("sh"));
}

TEST_F(Stacking, ImpliedDirectoriesTakeTheirAttributesFromBelow) {
  import("base", debian());
  import("cache", {dir("", 0750), file("f")}, "/tmp/cache");
  import("config", {file("f")}, "/home/ann/.config");
  const auto shown = by_path(Mounted(*store_->stack({"base", "cache", "config"})).items());
  EXPECT_EQ(shown.at("tmp").mode, 01777);
  EXPECT_EQ(shown.at("tmp/cache").mode, 0750);
  EXPECT_EQ(shown.at("home/ann").uid, 1000);
  EXPECT_EQ(shown.at("home/ann").xattrs.at("user.a"), "b");
}

TEST_F(Stacking, ADevelopersDirectoryDoesNotChangeTheSystem) {
  Items workspace;
  for (const char* const path : {"tmp", "root", "etc", "usr", "usr/bin", "home", "home/ann", "repo", "new"}) {
    workspace.push_back(dir(path, 0775).with_owner(501));
  }
  workspace.push_back(dir("run", 0700).with_owner(1234));
  const auto shown = by_path(Mounted(*stack_of({debian(), workspace})).items());
  const auto is = [&](const char* path) { return std::pair(shown.at(path).mode, shown.at(path).uid); };
  EXPECT_EQ(is("tmp"), std::pair(01777U, 0U));
  EXPECT_EQ(is("root"), std::pair(0700U, 0U));
  for (const char* const path : {"etc", "usr", "usr/bin", "home"})
    EXPECT_EQ(is(path), std::pair(0755U, 0U)) << path;
  EXPECT_EQ(is("home/ann"), std::pair(0755U, 1000U));
  for (const char* const path : {"repo", "new"}) EXPECT_EQ(is(path), std::pair(0775U, 501U)) << path;
  EXPECT_EQ(is("run"), std::pair(0700U, 1234U));
}

TEST_F(Stacking, KeysAreSharedWheneverContentsAre) {
  import("base", debian());
  import("other", {dir("tmp", 01777).changed([](Item& each) { each.mtime_seconds = 5; }), dir("etc")});
  const image::Image plain = import("plain", {file("etc/hosts"), dir("usr")});
  const image::Image scratch = import("scratch", {file("tmp/x")});
  const auto key_on = [&](const char* base, const char* top) {
    return "sha256:" + store_->stack({base, top})->volumes.at(1).key;
  };
  EXPECT_EQ(key_on("base", "plain"), plain.layers[0].digest);
  EXPECT_NE(key_on("base", "scratch"), scratch.layers[0].digest);
  EXPECT_EQ(key_on("base", "scratch"), key_on("other", "scratch"));
}

TEST_F(Stacking, AnImageMayComeTwice) {
  import("base", debian());
  import("a", {file("f", "a")});
  import("b", {file("f", "b"), file("g", "b")});
  const auto stack = store_->stack({"base", "a", "b", "a", "a"});
  EXPECT_EQ(stack->images.size(), 5);
  EXPECT_EQ(stack->volumes.size(), 3);
  const Mounted mounted(*stack);
  EXPECT_EQ(mounted.read("f") + mounted.read("g"), "ab");

  // Fitted in two ways, it makes two volumes of one blob.
  import("tool", {file("bin/tool", "t")});
  EXPECT_EQ(Mounted(*store_->stack({"tool", "base", "tool"})).read("usr/bin/tool"), "t");
}

TEST_F(Stacking, AnImagesOwnDirectoriesMeanWhatTheySay) {
  assemble(
      "image",
      {debian(), {large_file("large")}, {dir("tmp"), dir("bin"), file("var/run/pid", "1"), file("root/f")}});
  const Mounted mounted(*store_->stack({"image"}));
  mounted.sh(
      "test ! -L bin; test -L var/run; test -f run/pid; test $(stat -c %a tmp root | xargs printf %s) = "
      "755700");
}

TEST_F(Stacking, SmallLayersAreMergedAndLargeOnesShared) {
  const Items large = {large_file("large")};
  assemble("one",
           {{file("a", "a")}, {file("b", "b"), hard("c", "b")}, large, {file("d", "d")}, {file(".wh.a")}});
  assemble("two", {{file("a", "a")}, {file("b", "b"), hard("c", "b")}, large, {file("e", "e")}});
  const auto one = store_->stack({"one"});
  const auto two = store_->stack({"two"});
  ASSERT_EQ(one->volumes.size(), 3);
  EXPECT_EQ(one->volumes[0].key, two->volumes[0].key);
  EXPECT_EQ(one->volumes[1].key, two->volumes[1].key);
  fsck(one->volumes[0]);
  const Mounted mounted(*one);
  EXPECT_THAT(listing(mounted, "/"), ElementsAre("b", "c", "d", "large"));
  mounted.sh("test b -ef c");
}

TEST_F(Stacking, AWorkspaceOfManyLayersIsFittedAsOne) {
  import("base", debian());
  assemble("tools", {{dir("bin"), file("bin/old"), dir("tmp")},
                     {dir("bin"), file("bin/.wh.old"), file("bin/new", "new")}});
  const Mounted mounted(*store_->stack({"base", "tools"}));
  EXPECT_THAT(listing(mounted, "/usr/bin"), ElementsAre("new", "sh"));
  mounted.sh("test -L bin; test $(stat -c %a tmp) = 1777");
}

TEST_F(Stacking, LargeLayersPastTheMostMountsAreMergedToo) {
  std::vector<Items> layers;
  for (int index = 0; index < 20; ++index) {
    layers.push_back({large_file("large")});
    layers.push_back({file(std::to_string(index))});
  }
  assemble("image", layers);
  const auto stack = store_->stack({"image"});
  EXPECT_LE(stack->volumes.size(), 24);
  EXPECT_EQ(listing(Mounted(*stack), "/").size(), 21);
}

TEST_F(Stacking, MountsOutliveTheImageAndTheStore) {
  const Mounted mounted(*stack_of({debian(), {file("bin/tool", "tool")}}));
  store_->remove("layer0");
  store_->remove("layer1");
  reopen();
  EXPECT_TRUE(files().empty());
  EXPECT_EQ(mounted.read("bin/sh") + mounted.read("bin/tool"), "shtool");
}

}  // namespace
}  // namespace dsec::test
