#include <chrono>
#include <future>

#include "base/text.h"
#include "base/units.h"
#include "contents.h"
#include "store/parallel.h"
#include "store/s3_bucket.h"
#include "support/errors.h"
#include "support/scratch.h"

namespace dsec::store {
namespace {

using namespace std::chrono_literals;
using test::fails_with;
using testing::ElementsAre;
using testing::Field;
using testing::IsEmpty;

// tests/e2e/test_store_s3.py runs these on a server of its own.
class AnyStore : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    const char* const bucket = std::getenv("DSEC_TEST_BUCKET");
    const char* const endpoint = std::getenv("DSEC_TEST_ENDPOINT");
    if (GetParam() == "directory") {
      objects = open_objects({.url = scratch / "new/store"});
    } else if (bucket != nullptr && endpoint != nullptr) {
      objects = open_objects({.url = bucket + random_hex(4), .endpoint = endpoint});
    } else {
      GTEST_SKIP() << "no S3 server was named";
    }
  }

  test::Scratch scratch;
  std::shared_ptr<Objects> objects;
};

INSTANTIATE_TEST_SUITE_P(, AnyStore, testing::Values("directory", "s3"),
                         [](const auto& info) { return info.param; });

TEST_P(AnyStore, KeepsWhatIsPut) {
  EXPECT_FALSE(objects->get("a/b", 9) || objects->stat("a/b") || objects->get_range("a/b", 0, 1));
  EXPECT_THAT(objects->list("a"), IsEmpty());
  objects->remove("a/b");
  for (const char* key : {"a/c/d", "a/b", "ab/c"}) objects->put(key, "");
  EXPECT_EQ(objects->get("a/b", 0), "");
  objects->put("a/b", "0123456789");
  EXPECT_EQ(objects->get("a/b", 10), "0123456789");
  EXPECT_TRUE(fails_with(Code::unreadable_data, "longer than 9", [&] { objects->get("a/b", 9); }));
  EXPECT_EQ(objects->get_range("a/b", 2, 3), "234");
  EXPECT_EQ(objects->get_range("a/b", 8, 5), "89");
  EXPECT_EQ(objects->get_range("a/b", 10, 5), "");
  EXPECT_EQ(objects->stat("a/b")->size, 10U);
  EXPECT_NEAR(objects->stat("a/b")->written_at, objects->list("a")[0].written_at, 1);
  EXPECT_NEAR(objects->stat("a/b")->written_at, ::time(nullptr), 600);
  EXPECT_THAT(objects->list("a"), ElementsAre(Field(&Listed::key, "a/b"), Field(&Listed::key, "a/c/d")));
  objects->remove("a/c/d");
  EXPECT_THAT(objects->list("a"), ElementsAre(Field(&Listed::size, 10)));
  EXPECT_TRUE(fails_with(Code::internal, "no key", [&] { objects->put("a/../../b", ""); }));
}

TEST_P(AnyStore, TakesALargeFile) {
  std::string contents;
  for (size_t piece = 0; piece < 33; ++piece) contents += std::string(kMiB, static_cast<char>(piece)) + "x";
  objects->put_file("packs/large", file_of(contents).get());
  EXPECT_TRUE(objects->get("packs/large", 64 * kMiB) == contents);
  EXPECT_THAT(objects->uploads(), IsEmpty());
}

TEST_P(AnyStore, ListsMoreThanAPage) {
  in_parallel(1010, 16, [&](size_t index) { objects->put("many/k=" + std::to_string(1000 + index), ""); });
  const std::vector<Listed> listed = objects->list("many");
  ASSERT_EQ(listed.size(), 1010U);
  EXPECT_EQ(listed.back().key, "many/k=2009");
}

TEST(S3, AmazonsBucketIsInTheHostsNameWhereItsCertificateAllows) {
  for (const char* name : {"AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"}) ::unsetenv(name);
  ::setenv("AWS_CONFIG_FILE", "/dev/null", 1);
  EXPECT_EQ(S3Bucket({.url = "s3://b-1/p", .region = "r"}).root_url(), "https://b-1.s3.r.amazonaws.com");
  EXPECT_EQ(S3Bucket({.url = "s3://b.1", .region = "r"}).root_url(), "https://s3.r.amazonaws.com/b.1");
}

TEST(Directory, ThatHasGoneIsNeitherEmptyNorMadeAgainAfterARestart) {
  const test::Scratch scratch;
  const Settings settings{.url = scratch / "store", .patience = 0.1, .witness = scratch / "seen"};
  open_objects({.url = settings.url})->put("a/b", "b");
  Settings patient = settings;
  patient.patience = 30;
  const auto waiting = open_objects(patient);
  EXPECT_TRUE(waiting->stat("a/b"));
  for (const char* change : {"mv store elsewhere", "mkdir store"}) {
    scratch.sh(change);
    const auto objects = open_objects(settings);
    EXPECT_TRUE(fails_with(Code::store_unavailable, "", [&] { objects->get("a/b", 1); }));
    EXPECT_TRUE(fails_with(Code::store_unavailable, "", [&] { objects->stat("a/b"); }));
    EXPECT_TRUE(fails_with(Code::store_unavailable, "", [&] { objects->list("a"); }));
    EXPECT_TRUE(fails_with(Code::store_unavailable, "", [&] { objects->remove("a/b"); }));
    EXPECT_TRUE(fails_with(Code::store_unavailable, "", [&] { objects->put("a/c", "c"); }));
  }
  auto reading = std::async(std::launch::async, [&] { return waiting->get("a/b", 1); });
  EXPECT_EQ(reading.wait_for(50ms), std::future_status::timeout);
  scratch.sh("mv -T elsewhere store");  // Fails unless that is still empty.
  EXPECT_EQ(reading.get(), "b");
}

TEST(Directory, ThatHangsDoesNotHangItsCaller) {
  const test::Scratch scratch;
  scratch.sh("mkfifo stuck");
  const auto objects = open_objects({.url = scratch.path(), .patience = 0.1});
  EXPECT_TRUE(fails_with(Code::store_unavailable, "doesn't answer", [&] { objects->get("stuck", 1); }));
  open_at(AT_FDCWD, scratch / "stuck", O_WRONLY);
}

TEST(Directory, ThatIsFullKeepsNoPartOfAnObject) {
  if (!test::can_mount()) GTEST_SKIP() << "mounting needs root";
  test::Scratch scratch;
  scratch.mount_tmpfs("size=64k");
  const auto objects = open_objects({.url = scratch.path()});
  objects->put("a/b", "old");
  EXPECT_TRUE(fails_with(Code::disk_full, "the store", [&] { objects->put("a/b", noise(kMiB)); }));
  EXPECT_EQ(objects->get("a/b", 9), "old");
  EXPECT_THAT(objects->list("tmp"), IsEmpty());
}

}  // namespace
}  // namespace dsec::store
