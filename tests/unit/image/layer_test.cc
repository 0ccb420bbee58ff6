#include <sys/stat.h>

#include "base/units.h"
#include "digest/sha256.h"
#include "image/layer_builder.h"
#include "mounted.h"
#include "support/random_tree.h"

namespace dsec::test {
namespace {

using testing::ElementsAre;
using Layer = KernelTest;
using Import = StoreTest;

TEST_F(Layer, RandomTreesComeBackFromTheKernel) {
  for (uint64_t seed = 100; seed < 130; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    const Items items = RandomTree(seed).make();
    const auto stack = stack_of({items});
    fsck(stack->volumes.at(0));
    const Mounted mounted(*stack);
    ASSERT_TRUE(same_trees(walked(mounted.volume_path(0), {.xattrs = true}), items));
  }
}

TEST_F(Layer, RandomTreesSurviveBeingFitted) {
  import("base", {dir("opt", 0711)});
  for (uint64_t seed = 200; seed < 210; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    const Items items = RandomTree(seed).make();
    const image::Image image = import("top", items, "/opt/t");
    const auto stack = store_->stack({"base", "top"});
    ASSERT_NE("sha256:" + stack->volumes.at(1).key, image.layers[0].digest);
    fsck(stack->volumes[1]);
    const Mounted mounted(*stack);
    ASSERT_TRUE(same_trees(walked(mounted.volume_path(1) + "/opt/t", {.xattrs = true}), items));
  }
}

TEST_F(Layer, OneFileUnder200NamesIsStoredOnce) {
  Items items{file("f0", random_bytes(5'000'000, 1))};
  for (int name = 1; name < 200; ++name) items.push_back(hard("d/f" + std::to_string(name), "f0"));
  const auto stack = stack_of({items});
  EXPECT_LT(stack->images[0].layers[0].data_bytes, 5'000'000 + 4096);
  EXPECT_EQ(stack->images[0].layers[0].inodes, 3);
  const Mounted mounted(*stack);
  mounted.sh(
      "test $(stat -c %h d/f199) = 200; test $(stat -c %i f0 d/* | sort -u | wc -l) = 1; test $(stat -c %h "
      "d) = 2");
  EXPECT_TRUE(mounted.read("d/f77") == items[0].contents);
}

TEST_F(Layer, KeepsOwnersCapabilitiesAclsXattrsAndTimes) {
  const Items items = {
      dir("home", 0700).with_owner(1234),
      file("home/ping", "elf").with_xattr("security.capability", net_raw_capability()),
      file("shared", "text").with_mode(0660).with_xattr("system.posix_acl_access", acl_for(65534)),
      file("m.py", "pass").with_xattr("user.note", "hi").changed([](Item& each) {
        each.mtime_nanoseconds = 123;
      })};
  const Mounted mounted(*stack_of({{file("base")}, items}));
  Items shown = mounted.items();
  std::erase_if(shown, [](const Item& each) { return each.path.empty() || each.path == "base"; });
  EXPECT_TRUE(same_trees(shown, items));

  const Fd root = open_at(AT_FDCWD, mounted.path(), O_PATH);
  const Unprivileged user(scratch_);
  EXPECT_EQ(read_file_at(root.get(), "shared"), "text");
  EXPECT_TRUE(fails_with(Code::internal, "", [&] { read_file_at(root.get(), "home/ping"); }, EACCES));
}

TEST_F(Layer, TheLastOfTwoMembersWins) {
  const Mounted mounted(
      *stack_of({{file("f", "1"), hard("old", "f"), file("f", "2"), file("d/kept"), dir("d", 0700),
                  file("e/lost"), soft("e", "d"), file("e/new"), file("g"), dir("g")}}));
  EXPECT_THAT(paths_of(mounted.items()), ElementsAre("", "d", "d/kept", "d/new", "e", "f", "g", "old"));
  EXPECT_EQ(mounted.read("old") + mounted.read("f"), "12");
  EXPECT_EQ(by_path(mounted.items()).at("d").mode, 0700);
}

TEST_F(Layer, MembersFollowTheLinksOfTheirTar) {
  const Mounted mounted(
      *stack_of({{soft("bin", "usr/bin"), soft("var/run", "/run"), soft("up", "../../.."), file("bin/a"),
                  file("var/run/b"), file("up/c"), hard("d", "bin/a"), file("/bin/t"), file("./etc/t")}}));
  EXPECT_THAT(paths_of(mounted.items()),
              ElementsAre("", "bin", "c", "d", "etc", "etc/t", "run", "run/b", "up", "usr", "usr/bin",
                          "usr/bin/a", "usr/bin/t", "var", "var/run"));
}

TEST_F(Layer, AnEmptyTarMounts) {
  import("empty", {}, "/a/b");
  const auto stack = store_->stack({"empty"});
  fsck(stack->volumes.at(0));
  EXPECT_THAT(paths_of(Mounted(*stack).items()), ElementsAre("", "a", "a/b"));
}

TEST_F(Layer, ZerosTakeNoRoom) {
  const std::string zeros(5 * kMiB, '\0');
  const auto stack = stack_of({{file("all", zeros)}, {file("most", zeros + "end")}});
  EXPECT_EQ(stack->images[0].layers[0].data_bytes, 0);
  EXPECT_EQ(stack->images[1].layers[0].data_bytes, 4096);
  const Mounted mounted(*stack);
  EXPECT_TRUE(mounted.read("all") == zeros && mounted.read("most") == zeros + "end");
}

TEST_F(Layer, AnArchiveCantSteerOverlayfs) {
  const Mounted mounted(*stack_of({{file("a/kept"), file("secret/f", "s")},
                                   {dir("a").with_xattr("trusted.overlay.opaque", "y"),
                                    dir("b").with_xattr("trusted.overlay.redirect", "/secret")}}));
  EXPECT_THAT(paths_of(mounted.items()), ElementsAre("", "a", "a/kept", "b", "secret", "secret/f"));
  EXPECT_TRUE(fails_with(Code::invalid_archive, "'a/kept'",
                         [&] { import("x", {item("a/kept", Kind::char_device, 0)}); }));
}

TEST_F(Layer, Past4GiB) {
  const char* const all = std::getenv("DSEC_TEST_ALL");
  if (all == nullptr || std::string_view(all) != "1")
    GTEST_SKIP() << "writes 4.3 GiB; set DSEC_TEST_ALL=1 to run it";
  scratch_.sh(
      R"(mkdir t; cd t; head -c 4400M /dev/urandom > a-huge; head -c 3000001 /dev/urandom > b-after; echo end > c
                 sha256sum * > ../sums; mkfifo ../pipe; tar -cf ../pipe --sort=name . &)");
  const Fd pipe = open_at(AT_FDCWD, scratch_ / "pipe", O_RDONLY);
  const image::Image image = store_->import("huge", "/", [&](tree::Sink& sink) {
    tar::read([&](std::span<char> buffer) { return read_some(pipe.get(), buffer); }, sink);
  });
  EXPECT_GT(image.layers[0].data_bytes, 4 * kGiB);
  const auto stack = store_->stack({"huge"});
  fsck(stack->volumes[0]);
  Mounted(*stack).sh("sha256sum --quiet -c " + scratch_ / "sums");
}

TEST_F(Import, IsReproducibleAndContentAddressed) {
  const Items items = {dir(""), file("a", "data").with_xattr("user.a", "b"), hard("b", "a"),
                       soft("c/d", "../a")};
  // Changing this digest changes the stored format.
  EXPECT_EQ(import("one", items).digest,
            "sha256:dc99fbb7c20226997807f4d6a79331898d6d73fd703dfc577921c24cc4a0fba9");
  EXPECT_EQ(import("two", items).digest, store_->find("one").digest);
  ASSERT_EQ(files().size(), 2);
  for (const std::string& name : files()) EXPECT_EQ(sha256_hex(scratch_.read("store/files/" + name)), name);
  import("moved", items, "/elsewhere");
  EXPECT_EQ(files().size(), 3) << "the blob is shared";
}

TEST_F(Import, RefusalsNameTheMemberAndLeaveNothing) {
  std::string deep = "bad";
  for (int depth = 0; depth < 512; ++depth) deep += "/d";
  const std::vector<std::pair<Code, Items>> cases = {
      {Code::invalid_archive, {file("bad/../t")}},
      {Code::invalid_archive, {file("bad"), file("bad/under")}},
      {Code::invalid_archive, {hard("bad", "missing")}},
      {Code::invalid_archive, {dir("d"), hard("bad", "d")}},
      {Code::invalid_archive, {file(".wh.f"), hard("bad", "f")}},
      {Code::invalid_archive, {file("bad/.wh.")}},
      {Code::invalid_archive, {file("bad/.wh...")}},
      {Code::invalid_archive, {soft("bad", ".wh.d"), file("bad/f")}},
      {Code::invalid_archive, {soft("bad", std::string(300, 'n')), file("bad/f")}},
      {Code::invalid_archive, {soft("bad", "/etc"), file("bad/passwd")}},
      {Code::invalid_archive, {soft("bad", std::string(4096, 'n'))}},
      {Code::invalid_archive, {file("bad").with_xattr("system.posix_acl_access", "junk")}},
      {Code::invalid_archive, {file("bad").with_xattr("security.capability", "junk")}},
      {Code::limit_exceeded, {soft("bad", "bad"), file("bad/f")}},
      {Code::limit_exceeded, {file(deep)}},
      {Code::limit_exceeded, {file("bad").with_owner(1 << 30)}},
      {Code::limit_exceeded, {file("bad").with_xattr("system.posix_acl_access", acl_for(1 << 30))}},
      {Code::limit_exceeded, {file("bad").with_xattr("user.big", std::string(65'536, 'x'))}},
  };
  for (auto [code, items] : cases) {
    items.insert(items.begin(), file("good", std::string(kMiB, 'x')));
    const Items& sent = items;
    EXPECT_TRUE(fails_with(code, "member 'bad", [&] { import("x", sent, "/opt"); })) << items.back().path;
  }
  EXPECT_TRUE(files().empty());
  EXPECT_TRUE(store_->list().empty());
}

TEST_F(Import, LimitsCountTheWholeLayer) {
  const auto build = [&](const Items& items, const image::LayerLimits& limits) {
    image::FileTree tree;
    const Fd blob = open_at(AT_FDCWD, "/dev/null", O_WRONLY);
    image::LayerBuilder builder("/", tree, blob.get(), limits);
    send(items, builder);
  };
  const Items items = {file("a", "123"), file("b/c", "456")};
  build(items, {.entries = 3, .text_bytes = 3, .file_bytes = 6});
  EXPECT_TRUE(fails_with(Code::limit_exceeded, "2 entries", [&] { build(items, {.entries = 2}); }));
  EXPECT_TRUE(fails_with(Code::limit_exceeded, "2 bytes of names", [&] { build(items, {.text_bytes = 2}); }));
  EXPECT_TRUE(fails_with(Code::limit_exceeded, "5 bytes of files", [&] { build(items, {.file_bytes = 5}); }));
}

}  // namespace
}  // namespace dsec::test
