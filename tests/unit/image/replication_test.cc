#include "image/replication.h"

#include <thread>

#include "base/units.h"
#include "image/store.h"
#include "support/errors.h"
#include "support/scratch.h"
#include "support/trees.h"

namespace dsec::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

class Replication : public testing::Test {
 protected:
  image::Layer layer(uint64_t seed, size_t bytes) {
    return home.keep(*home.stage("/", [&](tree::Sink& sink) {
      send({file("f" + std::to_string(seed), random_bytes(bytes, seed))}, sink);
    }));
  }

  std::string add(const std::string& name, uint64_t seed, size_t bytes) {
    return home.assemble(name, {layer(seed, bytes)}).digest;
  }

  uint64_t copy(const std::string& name) {
    return image::copy_image(from, to, "node", name, {}, scratch.path());
  }

  image::Filled fill(const image::Uses& uses, uint64_t most_bytes, const std::stop_token& stop = {}) {
    return image::fill_store(from, to, "node", uses, most_bytes, stop, scratch.path());
  }

  std::vector<std::string> names_in_cloud() const {
    std::vector<std::string> names;
    for (const image::Image& image : cloud.list()) names.push_back(image.name);
    return names;
  }

  static store::Listed largest_pack(store::Objects& objects) {
    return std::ranges::max(objects.list("packs"), {}, &store::Listed::size);
  }

  static uint64_t pack_bytes(store::Objects& objects) {
    uint64_t bytes = 0;
    for (const store::Listed& pack : objects.list("packs")) bytes += pack.size;
    return bytes;
  }

  Scratch scratch;
  std::shared_ptr<store::Objects> from = store::open_objects({.url = scratch / "from", .patience = 2});
  std::shared_ptr<store::Objects> to = store::open_objects({.url = scratch / "to", .patience = 2});
  image::Store home{scratch / "home", {from, "home"}};
  image::Store cloud{scratch / "cloud", {to, "cloud"}};
};

TEST_F(Replication, ACopyIsFoundByNameDigestAndOrigin) {
  const std::string origin = "sha256:" + std::string(64, 'a');
  const image::Image made = home.assemble("team::app:1", {layer(1, 9 * kMiB)}, {.origin = origin});
  const store::Listed pack = largest_pack(*from);
  const std::string trace = "traces/" + pack.key.substr(pack.key.find('/') + 1);
  from->put(trace, "a trace");
  EXPECT_EQ(copy(made.name), pack_bytes(*from));
  for (const std::string& reference : {made.name, made.digest, origin}) {
    EXPECT_EQ(cloud.find(reference).name, made.name);
    EXPECT_EQ(cloud.stack({reference})->images[0].digest, made.digest);
  }
  EXPECT_TRUE(to->get(pack.key, kGiB) == from->get(pack.key, kGiB));
  EXPECT_EQ(to->get(trace, kKiB), "a trace");
  EXPECT_EQ(copy(made.name), 0);
  EXPECT_THAT(from->list("claims"), IsEmpty());
  EXPECT_THAT(to->list("claims"), IsEmpty());
  EXPECT_TRUE(fails_with(Code::image_not_found, "other:1", [&] { copy("other:1"); }));
}

TEST_F(Replication, ADamagedImageGetsNoName) {
  add("a:1", 1, kMiB);
  const std::string key = largest_pack(*from).key;
  std::string bytes = from->get(key, kGiB).value();
  bytes[1000] ^= 1;
  from->put(key, bytes);
  EXPECT_TRUE(fails_with(Code::unreadable_data, key, [&] { copy("a:1"); }));
  EXPECT_FALSE(to->stat(key));
  from->remove(key);
  EXPECT_TRUE(fails_with(Code::unreadable_data, "missing", [&] { copy("a:1"); }));
  EXPECT_THAT(names_in_cloud(), IsEmpty());
}

TEST_F(Replication, CopiesOutlastCollections) {
  const std::jthread collector([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) store::Catalog(to, "collector").collect(false);
  });
  for (uint64_t seed = 0; seed < 5; ++seed) {
    add("a:1", seed % 2, 300 * kKiB);
    copy("a:1");
    EXPECT_TRUE(cloud.find_published("a:1"));
  }
}

TEST_F(Replication, FillingTakesTheMostUsedThatFit) {
  const image::Layer base = layer(1, kMiB);
  const std::string first = home.assemble("first:1", {base, layer(2, 100 * kKiB)}).digest;
  home.assemble("first:2", {base, layer(2, 100 * kKiB)});
  const std::string kin = home.assemble("kin:1", {base, layer(3, 100 * kKiB)}).digest;
  const std::string large = add("large:1", 4, kMiB);
  const std::string small = add("small:1", 5, 100 * kKiB);
  const std::string gone = "sha256:" + std::string(64, '0');

  image::Filled filled =
      fill({{small, 1}, {large, 8}, {first, 5}, {gone, 99}, {kin, 2}, {first, 5}}, 1500 * kKiB);
  EXPECT_THAT(names_in_cloud(), ElementsAre("first:1", "first:2", "kin:1", "small:1"));
  ASSERT_EQ(filled.images.size(), 4);
  EXPECT_EQ(filled.images[0].digest, first);
  EXPECT_EQ(filled.images[0].uses, 10);
  EXPECT_GT(filled.images[2].bytes, kMiB);
  EXPECT_EQ(filled.total_bytes, pack_bytes(*to));
  EXPECT_EQ(filled.copied_bytes, filled.total_bytes);

  filled = fill({{kin, 1}}, 1500 * kKiB);
  EXPECT_THAT(filled.removed, ElementsAre("first:1", "first:2", "small:1"));
  EXPECT_EQ(filled.copied_bytes, 0);
  EXPECT_EQ(filled.total_bytes, pack_bytes(*to));
  EXPECT_TRUE(cloud.find_published("kin:1"));
}

TEST_F(Replication, FillingRefusesOneStoreAndCanBeStopped) {
  const std::string digest = add("a:1", 1, kKiB);
  scratch.sh("ln -s from alias");
  const auto alias = store::open_objects({.url = scratch / "alias"});
  EXPECT_TRUE(fails_with(Code::invalid_argument, "same store",
                         [&] { image::fill_store(from, alias, "node", {}, 0); }));
  EXPECT_EQ(home.list().size(), 1);
  const std::stop_source stopping;
  stopping.request_stop();
  EXPECT_TRUE(
      fails_with(Code::unavailable, "stopped", [&] { fill({{digest, 1}}, kGiB, stopping.get_token()); }));
  EXPECT_THAT(names_in_cloud(), IsEmpty());
}

TEST_F(Replication, ForgottenNamesAreAskedAnewButStandWhileTheStoreIsAway) {
  const std::string old = add("a:1", 1, kKiB);
  copy("a:1");
  const std::string moved = add("a:1", 2, kKiB);
  EXPECT_EQ(cloud.stack({"a:1"})->images[0].digest, old);
  copy("a:1");
  cloud.forget_names();
  EXPECT_EQ(cloud.nearness({"a:1"}), image::Nearness::to_confirm);
  EXPECT_EQ(cloud.stack({"a:1"})->images[0].digest, moved);
  scratch.sh("mv to away");
  cloud.forget_names();
  EXPECT_EQ(cloud.stack({"a:1"})->images[0].digest, moved);
  scratch.sh("mv away to");
}

}  // namespace
}  // namespace dsec::test
