#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "support/errors.h"
#include "support/scratch.h"
#include "support/trees.h"

namespace dsec::test {
namespace {

using testing::ElementsAre;

// Runs a script when the walk reaches a path, as a process in a sandbox might.
Items walk_while_changing(const Scratch& scratch, const std::string& path, const std::string& script) {
  struct Meddler : Collector {
    void begin(const tree::Entry& entry) override {
      Collector::begin(entry);
      meddle(entry.path);
    }
    std::function<void(const std::string&)> meddle;
  } meddler;
  meddler.meddle = [&](const std::string& reached) {
    if (reached == path) scratch.sh(script);
  };
  tree::walk(scratch / "t", meddler);
  return meddler.items;
}

TEST(Walk, SendsEveryKindInOrderAndFollowsNoLink) {
  const Scratch scratch;
  scratch.sh(
      "mkdir -p b/empty; printf hi > a; chmod 4755 a; touch -d @5.25 a; ln a b/again; ln -s /etc out; mkfifo "
      "pipe");
  ASSERT_EQ(::mknod((scratch / "socket").c_str(), S_IFSOCK | 0600, 0), 0);
  const Items items = walked(scratch.path());
  ASSERT_THAT(paths_of(items), ElementsAre("", "a", "b", "b/again", "b/empty", "out", "pipe"));
  EXPECT_EQ(items[1].contents, "hi");
  EXPECT_EQ(items[1].mode, 04755);
  EXPECT_EQ(items[1].mtime_nanoseconds, 250'000'000);
  EXPECT_EQ(std::tie(items[3].kind, items[3].target), std::tuple(Kind::hardlink, "a"));
  EXPECT_EQ(std::tie(items[5].kind, items[5].target), std::tuple(Kind::symlink, "/etc"));
  EXPECT_EQ(items[6].kind, Kind::fifo);
}

TEST(Walk, OneFileGoesByTheLastPartOfItsPath) {
  const Scratch scratch;
  scratch.sh("printf hi > a; ln -s a link; mkfifo pipe");
  const Items items = walked(scratch / "link");
  ASSERT_THAT(paths_of(items), ElementsAre("link"));
  EXPECT_EQ(items[0].contents, "hi");
  EXPECT_EQ(walked(scratch / "pipe").at(0).kind, Kind::fifo);
  EXPECT_TRUE(fails_with(Code::file_error, "missing", [&] { walked(scratch / "missing"); }, ENOENT));
}

TEST(Walk, ReadsXattrsWhenAsked) {
  const Scratch scratch;
  if (::setxattr(scratch.path().c_str(), "user.a", "\0b", 2, 0) < 0) GTEST_SKIP() << "no user xattrs here";
  EXPECT_EQ(walked(scratch.path(), {.xattrs = true})[0].xattrs.at("user.a"), std::string("\0b", 2));
  EXPECT_TRUE(walked(scratch.path())[0].xattrs.empty());
}

TEST(Walk, KeepsTheAnnouncedSize) {
  const Scratch scratch;
  scratch.sh("mkdir t; printf 1234 > t/f");
  EXPECT_EQ(walk_while_changing(scratch, "f", "printf 56 >> t/f")[1].contents, "1234");
  EXPECT_EQ(walk_while_changing(scratch, "f", "truncate -s 4 t/f")[1].contents, std::string("1234\0\0", 6));
}

TEST(Walk, ALinkSwappedInIsNotFollowed) {
  const Scratch scratch;
  scratch.sh("mkdir -p t/d/a secret; touch t/d/b t/gone secret/b");
  const Items items = walk_while_changing(scratch, "d/a", "mv t/d moved; ln -s ../secret t/d; rm t/gone");
  EXPECT_THAT(paths_of(items), ElementsAre("", "d", "d/a"));
}

TEST(Walk, DepthCostsNoDescriptorsAndHasALimit) {
  const Scratch scratch;
  Fd level = open_at(AT_FDCWD, scratch.path(), O_PATH);
  for (int depth = 0; depth < 2048; ++depth) level = ensure_directory_at(level.get(), "d", 0700);
  rlimit usual{};
  ::getrlimit(RLIMIT_NOFILE, &usual);
  const rlimit few{64, usual.rlim_max};
  ::setrlimit(RLIMIT_NOFILE, &few);
  EXPECT_EQ(walked(scratch.path()).size(), 2049);
  ::setrlimit(RLIMIT_NOFILE, &usual);
  ensure_directory_at(level.get(), "d", 0700);
  level.reset();
  EXPECT_TRUE(fails_with(Code::file_error, "d/d/d", [&] { walked(scratch.path()); }, ENAMETOOLONG));
}

TEST(Walk, WhatCantBeReadIsAnError) {
  const Scratch scratch;
  scratch.sh("mkdir -p a/locked b; touch b/locked; chmod 0 a/locked b/locked");
  const Unprivileged user(scratch);
  EXPECT_TRUE(fails_with(Code::file_error, "a/locked", [&] { walked(scratch / "a"); }, EACCES));
  EXPECT_TRUE(fails_with(Code::file_error, "b/locked", [&] { walked(scratch / "b"); }, EACCES));
}

TEST(Walk, RefusesEndlessHoles) {
  const Scratch scratch;
  scratch.sh("truncate -s 1T huge");
  EXPECT_TRUE(fails_with(Code::limit_exceeded, "huge", [&] { walked(scratch.path()); }));
}

TEST(Walk, LeavesProcfsOut) {
  EXPECT_TRUE(fails_with(Code::file_error, "/proc/self/maps", [] { walked("/proc/self/maps"); }, EPERM));
  EXPECT_TRUE(fails_with(Code::file_error, "/proc/self/exe", [] { walked("/proc/self/exe"); }, ELOOP));
  if (!can_mount()) GTEST_SKIP() << "mounting needs root";
  Scratch scratch;
  scratch.mount_tmpfs("");
  scratch.sh("mkdir proc; touch version; mount --rbind /proc proc; mount --bind /proc/version version");
  EXPECT_THAT(paths_of(walked(scratch.path())), ElementsAre("", "proc"));
}

}  // namespace
}  // namespace dsec::test
