#include <atomic>
#include <thread>

#include "mounted.h"
#include "sql/database.h"

namespace dsec::test {
namespace {

using Conversion = StoreTest;

const std::string kDigest = "sha256:" + std::string(64, 'a');

void write_one_file(tree::Sink& sink) { read_tar(tar_of({file("f", "x")}), sink); }
void must_not_be_read(tree::Sink& /*sink*/) { ADD_FAILURE() << "a known layer was read again"; }

TEST_F(Conversion, HappensOnceHoweverManyAsk) {
  std::atomic<int> reads = 0;
  {
    std::vector<std::jthread> askers(8);
    for (std::jthread& asker : askers) {
      asker = std::jthread([&] {
        store_->convert(kDigest, [&](tree::Sink& sink) {
          ++reads;
          write_one_file(sink);
        });
      });
    }
  }
  EXPECT_EQ(reads, 1);
}

TEST_F(Conversion, ThatFailsIsNotRemembered) {
  const auto liar = [](tree::Sink& sink) {
    write_one_file(sink);
    throw Error(Code::digest_mismatch, "other bytes");
  };
  EXPECT_TRUE(fails_with(Code::digest_mismatch, "other bytes", [&] { store_->convert(kDigest, liar); }));
  EXPECT_TRUE(files().empty());
  EXPECT_TRUE(fails_with(Code::digest_mismatch, "other bytes", [&] { store_->convert(kDigest, liar); }));
}

TEST_F(Conversion, OutlastsARestartUntilItIsCollected) {
  store_->convert(kDigest, write_one_file);
  reopen();
  image::Layer in_use = store_->convert(kDigest, must_not_be_read);
  EXPECT_EQ(store_->collect(false).objects, 0);
  in_use.reset();
  EXPECT_EQ(store_->collect(true).bytes, 2 * 4096);
  EXPECT_EQ(files().size(), 2);
  EXPECT_EQ(store_->collect(false).objects, 2);
  EXPECT_TRUE(files().empty());
}

TEST_F(Conversion, GoesWithItsLastImage) {
  store_->assemble("a", {store_->convert(kDigest, write_one_file)});
  store_->assemble("b", {store_->convert(kDigest, must_not_be_read), convert({file("g")})});
  store_->remove("b");
  EXPECT_EQ(store_->collect(false).objects, 0);
  EXPECT_EQ(files().size(), 2);
  store_->remove("a");
  EXPECT_TRUE(files().empty());
  store_->assemble("a", {store_->convert(kDigest, write_one_file)});
  EXPECT_EQ(files().size(), 2);
}

TEST_F(Conversion, DefaultsAreKeptAndPinnedByTheDigest) {
  const image::Defaults defaults{{"A=1\n", "B=caf\xe9"}, "ann", "/w", {"e"}, {"", "c"}};
  const std::string digest = assemble("a", {{file("f")}}, defaults).digest;
  EXPECT_NE(digest,
            assemble("b", {{file("f")}}, {{"A=1\n", "B=caf\xe9"}, "ann", "/w", {"e", ""}, {"c"}}).digest);
  EXPECT_EQ(assemble("c", {{file("f")}}).digest, import("d", {file("f")}).digest);
  reopen();
  EXPECT_EQ(store_->find(digest).defaults, defaults);
}

TEST_F(Conversion, AnImageMayBeNamedByItsOrigin) {
  const std::string digest = store_->assemble("r/a:v1@" + kDigest, {}, {.origin = kDigest}).digest;
  for (const std::string& reference : {"r/a@" + kDigest, "r/a:v1@" + kDigest, "r/a@" + digest, digest}) {
    EXPECT_EQ(store_->find(reference).name, "r/a@" + kDigest);
  }
  EXPECT_TRUE(fails_with(Code::image_not_found, "r/b", [&] { store_->find("r/b@" + kDigest); }));
  EXPECT_TRUE(fails_with(Code::invalid_argument, "digest",
                         [&] { store_->assemble("r/a@" + digest, {}, {.origin = kDigest}); }));
  store_->remove("r/a@" + kDigest);
  EXPECT_TRUE(store_->list().empty());
}

TEST_F(Conversion, AnIndexOfFormatTwoOpensWhole) {
  const image::Image before = assemble("a", {{file("f", "x")}, {file("g")}});
  store_.reset();
  sql::Database(scratch_ / "store/index.db").execute(R"(
    ALTER TABLE names DROP makers;
    ALTER TABLE names DROP extras;
    ALTER TABLE names DROP base_layers;
    PRAGMA user_version = 2;
  )");
  reopen();
  EXPECT_EQ(store_->find(before.digest).layers.at(1).source, before.layers.at(1).source);
  EXPECT_EQ(store_->stack({"a"})->volumes.at(0).blobs.size(), 1);
}

TEST_F(Conversion, AnIndexOfFormatOneOpensWhole) {
  const image::Image before = import("a", {file("f", "x")});
  store_.reset();
  sql::Database(scratch_ / "store/index.db").execute(R"(
    DROP TABLE conversions;
    DROP INDEX names_by_origin;
    ALTER TABLE names DROP makers;
    ALTER TABLE names DROP extras;
    ALTER TABLE names DROP base_layers;
    ALTER TABLE names DROP origin;
    ALTER TABLE names DROP platform;
    ALTER TABLE names DROP defaults;
    ALTER TABLE layers DROP source;
    PRAGMA user_version = 1;
  )");
  reopen();
  EXPECT_EQ(store_->find("a").digest, before.digest);
  EXPECT_EQ(store_->stack({"a"})->volumes.at(0).blobs.size(), 1);
  EXPECT_EQ(assemble("b", {{file("f", "x")}, {file("g")}}).layers.size(), 2);
}

}  // namespace
}  // namespace dsec::test
