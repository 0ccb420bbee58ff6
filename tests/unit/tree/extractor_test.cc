#include "tree/extractor.h"

#include <sys/stat.h>

#include "support/errors.h"
#include "support/scratch.h"
#include "support/trees.h"

namespace dsec::test {
namespace {

using testing::ElementsAre;

class Extractor : public testing::Test {
 protected:
  void SetUp() override { scratch_.sh("mkdir root outside; printf secret > outside/f"); }
  void TearDown() override {
    const Items outside = walked(scratch_ / "outside");
    ASSERT_THAT(paths_of(outside), ElementsAre("", "f"));
    EXPECT_EQ(outside[0].mode, 0755);
    EXPECT_EQ(std::tie(outside[1].contents, outside[1].mode), std::tuple("secret", 0644));
  }

  void extract(const Items& items, const tree::ExtractOptions& options = {}) {
    const auto sink = tree::make_extractor(open_at(AT_FDCWD, scratch_ / "root", O_PATH), options);
    send(items, *sink);
    sink->finish();
  }
  std::map<std::string, Item> found() { return by_path(walked(scratch_ / "root")); }

  Scratch scratch_;
};

TEST_F(Extractor, KeepsModesTimesAndLinks) {
  Items items = {dir("empty", 02750),       file("run", "#!/bin/sh\n").with_mode(04755),
                 hard("also", "run"),       soft("dangling", "nowhere"),
                 soft("out", "../outside"), item("pipe", Kind::fifo, 0666)};
  for (Item& each : items)
    std::tie(each.uid, each.gid, each.mtime_nanoseconds) = std::tuple(geteuid(), getegid(), 7);
  extract(items);
  Items arrived = walked(scratch_ / "root");
  arrived.erase(arrived.begin());
  EXPECT_TRUE(same_trees(arrived, items));
}

TEST_F(Extractor, FillsDirectoriesThatLockTheUserOut) {
  {
    const Unprivileged user(scratch_);
    extract({dir("a", 0555), dir("a/b", 0500), file("a/b/f", "x").with_mode(0400), file("a/late"),
             file("c/d/f"), dir("c", 0500)});
  }
  EXPECT_EQ(found().at("a/b/f").contents, "x");
  EXPECT_EQ(found().at("a").mode, 0555);
  EXPECT_EQ(found().at("a").mtime_seconds, 1'700'000'000);
  EXPECT_EQ(found().at("c").mode, 0500);
  scratch_.sh("chmod -R u+w root");
}

TEST_F(Extractor, ExistingDirectoriesKeepTheirModes) {
  scratch_.sh("mkdir -m 1777 root/tmp");
  extract({dir("", 0700), dir("tmp", 0700), file("tmp/f")});
  EXPECT_EQ(found().at("").mode, 0755);
  EXPECT_EQ(found().at("tmp").mode, 01777);
}

TEST_F(Extractor, KeepsLinksToDirectoriesInside) {
  scratch_.sh("cd root; mkdir -p usr/bin run var; ln -s usr/bin bin; ln -s \"$PWD/run\" var/run");
  extract({dir("bin", 0700), file("bin/tool", "t"), file("var/run/new/pid", "1"), hard("again", "bin/tool")});
  EXPECT_EQ(found().at("bin").kind, Kind::symlink);
  EXPECT_EQ(found().at("usr/bin").mode, 0755);
  EXPECT_EQ(
      scratch_.read("root/usr/bin/tool") + scratch_.read("root/run/new/pid") + scratch_.read("root/again"),
      "t1t");
}

TEST_F(Extractor, WritesNothingOutside) {
  scratch_.sh(
      "cd root; ln -s ../outside a; ln -s ../outside/f b; ln -s loop loop; ln ../outside/f c; mkfifo d");
  extract({file("a/f", "1"), file("b", "2"), file("c", "3").with_mode(0777), file("d", "4"),
           file("loop/f", "5"), soft("e", scratch_ / "outside"), dir("e", 0700), file("e/new", "6")});
  for (const char* const path : {"a/f", "b", "c", "d", "loop/f", "e/new"})
    EXPECT_EQ(found().at(path).size, 1) << path;
  EXPECT_TRUE(
      fails_with(Code::file_error, "'h'", [&] { extract({soft("g", "../outside"), hard("h", "g/f")}); }));
  EXPECT_TRUE(fails_with(Code::invalid_archive, "../outside/f", [&] { extract({file("../outside/f")}); }));
  EXPECT_TRUE(
      fails_with(Code::invalid_archive, "../outside/f", [&] { extract({hard("h", "../outside/f")}); }));
}

TEST_F(Extractor, UntrustedTreesLoseWhatIsDangerous) {
  extract({file("s").with_mode(06755), item("pipe", Kind::fifo, 0600), hard("again", "pipe"),
           item("null", Kind::char_device, 0666)},
          {.untrusted = true});
  EXPECT_THAT(paths_of(walked(scratch_ / "root")), ElementsAre("", "s"));
  EXPECT_EQ(found().at("s").mode, 0755);
}

TEST_F(Extractor, FilesAndDirectoriesDontReplaceEachOther) {
  extract({file("f"), dir("d"), hard("g", "f"), hard("g", "f"), hard("f", "f")});
  EXPECT_TRUE(fails_with(Code::file_error, "'f/x'", [&] { extract({file("f/x")}); }, ENOTDIR));
  EXPECT_TRUE(fails_with(Code::file_error, "'d'", [&] { extract({file("d")}); }, EISDIR));
  EXPECT_THAT(paths_of(walked(scratch_ / "root")), ElementsAre("", "d", "f", "g"));
}

TEST_F(Extractor, AFileCutShortLeavesTheOldOne) {
  extract({file("f", "old")});
  for (const char* const path : {"f", "new"}) {
    const Item cut = file(path, "new").changed([](Item& each) { each.size = 100; });
    EXPECT_TRUE(fails_with(Code::invalid_archive, "cut short", [&] { extract({cut}); }));
  }
  EXPECT_THAT(paths_of(walked(scratch_ / "root")), ElementsAre("", "f"));
  EXPECT_EQ(scratch_.read("root/f"), "old");
}

TEST_F(Extractor, ZerosBecomeHoles) {
  const std::string contents = "start" + std::string(8 << 20, '\0');
  extract({file("sparse", contents)});
  struct stat info{};
  ASSERT_EQ(::stat((scratch_ / "root/sparse").c_str(), &info), 0);
  EXPECT_LT(info.st_blocks * 512, 1 << 20);
  EXPECT_TRUE(scratch_.read("root/sparse") == contents);
}

TEST_F(Extractor, AFullDiskGivesItsErrno) {
  if (!can_mount()) GTEST_SKIP() << "mounting needs root";
  Scratch small;
  small.mount_tmpfs("size=64k");
  EXPECT_TRUE(fails_with(
      Code::file_error, "'big'",
      [&] {
        send({file("big", std::string(1 << 20, 'x'))},
             *tree::make_extractor(open_at(AT_FDCWD, small.path(), O_PATH)));
      },
      ENOSPC));
  EXPECT_THAT(paths_of(walked(small.path())), ElementsAre(""));
}

}  // namespace
}  // namespace dsec::test
