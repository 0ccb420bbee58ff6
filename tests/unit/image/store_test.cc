#include <sys/wait.h>

#include <atomic>
#include <csignal>
#include <thread>

#include "base/units.h"
#include "image/lru_cache.h"
#include "mounted.h"
#include "sql/database.h"

namespace dsec::test {
namespace {

using testing::ElementsAre;
using Store = StoreTest;

bool has_all_files(const image::Stack& stack) {
  return std::ranges::all_of(stack.volumes, [](const image::Volume& volume) {
    const auto exists = [](const image::BlobPlace& path) {
      return ::access(std::get<std::string>(path).c_str(), F_OK) == 0;
    };
    return exists(volume.metadata_path) && std::ranges::all_of(volume.blobs, exists);
  });
}

TEST_F(Store, NamesFollowDockersGrammar) {
  for (const char* const name :
       {"python:3.12", "ghcr.io/a/b:c", "localhost:5000/a__b--c.d:V_1", "[::1]:5000/a:b"}) {
    EXPECT_EQ(import(name, {}).name, name);
  }
  EXPECT_EQ(import("Host.example:5000/a", {}).name, "Host.example:5000/a:latest");
  const std::string digest = "sha256:" + std::string(64, 'a');
  for (const std::string& name : std::vector<std::string>{
           "", "Python", "a:", "a:-b", "a//b", "../a", "a/", "a b", "a___b", "a:b:c", "a';--", "sha256",
           "sha256:abc", digest, "a@" + digest, std::string(256, 'a'), "a:" + std::string(129, 't')}) {
    EXPECT_TRUE(fails_with(Code::invalid_argument, "", [&] {
      store_->import(name, "/", [](tree::Sink&) { FAIL(); });
    })) << name;
  }
  for (const char* const at : {"", "opt", "/a/../b", "/a/.wh.b"}) {
    EXPECT_TRUE(fails_with(Code::invalid_argument, at,
                           [&] { store_->import("a", at, [](tree::Sink&) { FAIL(); }); }));
  }
}

TEST_F(Store, FindsByNameOrDigestAfterARestart) {
  const std::string digest = import("b", {file("f", "x")}).digest;
  import("a:1", {file("f", "x")});
  reopen();
  EXPECT_EQ(store_->find("b:latest").digest, digest);
  EXPECT_EQ(store_->find("b").layers.at(0).data_bytes, 4096);
  EXPECT_EQ(store_->find(digest).name, "a:1");
  EXPECT_EQ(store_->find("b@" + digest).name, "b:latest");
  EXPECT_THAT(store_->list(), ElementsAre(testing::Field(&image::Image::name, "a:1"),
                                          testing::Field(&image::Image::name, "b:latest")));
  for (const std::string& missing : {std::string("a"), "c@" + digest, "sha256:" + std::string(64, '0')}) {
    EXPECT_TRUE(fails_with(Code::image_not_found, missing, [&] { store_->find(missing); }));
    EXPECT_TRUE(fails_with(Code::image_not_found, missing, [&] { store_->stack({"b", missing}); }));
    EXPECT_TRUE(fails_with(Code::image_not_found, missing, [&] { store_->remove(missing); }));
  }
  EXPECT_TRUE(fails_with(Code::invalid_argument, "several names", [&] { store_->remove(digest); }));
  EXPECT_EQ(store_->remove("a@" + digest).name, "a:1");
  EXPECT_EQ(store_->find(digest).name, "b:latest");
  EXPECT_TRUE(has_all_files(*store_->stack({digest})));
  store_->remove(digest);
  EXPECT_TRUE(files().empty());
}

TEST_F(Store, FilesGoWithTheirLastUser) {
  auto stack = stack_of({{dir("tmp", 01777)}, {file("tmp/x", "old")}});
  const image::Image replacement = import("layer1", {file("x", "new")});
  EXPECT_EQ(store_->stack({"layer0", "layer1"})->images[1].digest, replacement.digest);
  store_->remove("layer0");
  store_->remove("layer1");
  EXPECT_TRUE(fails_with(Code::image_not_found, "layer0", [&] { store_->stack({"layer0", "layer1"}); }));
  EXPECT_TRUE(has_all_files(*stack));
  stack.reset();
  EXPECT_TRUE(files().empty());
}

TEST_F(Store, InternalImagesLastWhileItIsOpen) {
  const image::Image internal =
      store_->import_internal([](tree::Sink& sink) { send({file("etc/hosts", "x")}, sink); });
  EXPECT_TRUE(store_->list().empty());
  import("same", {file("etc/hosts", "x")});
  store_->remove("same");
  const auto stack = store_->stack({internal.digest});
  EXPECT_TRUE(has_all_files(*stack));
  reopen();
  EXPECT_TRUE(fails_with(Code::image_not_found, "", [&] { store_->find(internal.digest); }));
  EXPECT_TRUE(files().empty());
}

TEST_F(Store, StacksHaveALimit) {
  import("a", {});
  EXPECT_EQ(store_->stack(std::vector<std::string>(256, "a"))->volumes.size(), 1);
  EXPECT_TRUE(
      fails_with(Code::limit_exceeded, "256", [&] { store_->stack(std::vector<std::string>(257, "a")); }));
  EXPECT_TRUE(fails_with(Code::invalid_argument, "needs an image", [&] { store_->stack({}); }));
}

TEST_F(Store, ManyThreadsNeverLoseAFile) {
  import("base", {dir("tmp", 01777)});
  std::atomic<int> stacks = 0;
  std::atomic<int> writers = 3;
  std::vector<std::jthread> threads;
  threads.reserve(writers);
  for (int thread = 0; thread < 3; ++thread) {
    threads.emplace_back([&, thread] {
      for (int round = 0; round < 30; ++round) {
        import("shared", {file("tmp/f", std::to_string((round + thread) % 4))});
        import("own" + std::to_string(thread), {file("tmp/f", std::to_string(round % 4))});
        store_->remove("own" + std::to_string(thread));
      }
      --writers;
    });
  }
  import("shared", {});
  do {
    stacks += has_all_files(*store_->stack({"base", "shared"})) ? 1 : -1'000'000;
  } while (writers > 0);
  threads.clear();
  EXPECT_GT(stacks, 0);
  store_->remove("shared");
  EXPECT_EQ(files().size(), 1);
}

TEST_F(Store, AKilledImportLeavesNothingAfterARestart) {
  import("kept", {file("f", "x")});
  const std::vector<std::string> before = files();
  store_.reset();
  const pid_t child = check(::fork(), "fork");
  if (child == 0) {
    image::Store(scratch_ / "store").import("lost", "/", [](tree::Sink& sink) {
      send({file("big", std::string(2 * kMiB, 'x'))}, sink);
      std::raise(SIGKILL);
    });
  }
  ::waitpid(child, nullptr, 0);
  EXPECT_NE(files(), before);
  reopen();
  EXPECT_EQ(files(), before);
  EXPECT_EQ(store_->list().size(), 1);
}

TEST_F(Store, AFullDiskLeavesNothingAndCanBeFreed) {
  if (!can_mount()) GTEST_SKIP() << "mounting needs root";
  Scratch small;
  small.mount_tmpfs("size=4m");
  image::Store store(small.path());
  const auto import_bytes = [&](const char* name, size_t size) {
    store.import(name, "/", [&](tree::Sink& sink) { send({file("f", std::string(size, 'x'))}, sink); });
  };
  import_bytes("fits", kMiB);
  const Fd directory = open_at(AT_FDCWD, small / "files", O_PATH);
  const std::vector<std::string> before = names_in(directory.get());
  EXPECT_TRUE(fails_with(Code::disk_full, "No space", [&] { import_bytes("big", 8 * kMiB); }));
  // Room for neither file, for the blob, for both, but never for the index.
  for (const char* const room : {"0", "4k", "8k"}) {
    small.sh(std::string("cat /dev/zero >> filler 2>/dev/null || truncate -s -") + room + " filler");
    EXPECT_TRUE(fails_with(Code::disk_full, "No space", [&] { import_bytes("small", 1); })) << room;
    EXPECT_EQ(names_in(directory.get()), before);
  }
  small.sh("cat /dev/zero >> filler 2>/dev/null || true");
  store.remove("fits");
  import_bytes("small", 1);
  EXPECT_EQ(store.list().size(), 1);
}

TEST_F(Store, OnlyOneUsesADirectory) {
  EXPECT_TRUE(fails_with(Code::unavailable, "another dsec", [&] { image::Store(scratch_ / "store"); }));
}

TEST_F(Store, ANewerOrDamagedIndexIsRefusedAndNothingIsSwept) {
  import("a", {file("f", "x")});
  const std::vector<std::string> before = files();
  store_.reset();
  scratch_.sh("cp store/index.db sound.db");
  sql::Database(scratch_ / "store/index.db").execute("PRAGMA user_version = 5");
  EXPECT_TRUE(fails_with(Code::unreadable_data, "format 5", [&] { reopen(); }));
  for (const std::string damage : {"rm index.db", "echo junk > index.db", "truncate -s 6000 index.db",
                                   "yes | dd of=index.db bs=4k seek=4 count=1 conv=notrunc status=none"}) {
    scratch_.sh("cp sound.db store/index.db; cd store; " + damage);
    EXPECT_TRUE(fails_with(Code::unreadable_data, "index.db", [&] { reopen(); })) << damage;
  }
  EXPECT_EQ(files(), before);
}

TEST_F(Store, ADamagedFileIsReportedAndAnImportHealsIt) {
  import("a", {file("f", "x")});
  for (const std::string& name : files()) {
    for (const std::string damage : {"rm -f ", "chmod u+w *; truncate -s 100 "}) {
      scratch_.sh("cd store/files; " + damage + name);
      EXPECT_TRUE(fails_with(Code::unreadable_data, "'a:latest'", [&] { store_->stack({"a"}); }));
      import("a", {file("f", "x")});
      EXPECT_TRUE(has_all_files(*store_->stack({"a"})));
      reopen();
    }
  }
}

TEST(LruCache, DropsWhatWasUsedLongestAgo) {
  image::LruCache<int> cache(2);
  cache.insert("a", 1);
  cache.insert("b", 2);
  EXPECT_EQ(*cache.find("a"), 1);
  EXPECT_EQ(cache.insert("c", 3), 2);
  EXPECT_EQ(cache.find("b"), nullptr);
}

}  // namespace
}  // namespace dsec::test
