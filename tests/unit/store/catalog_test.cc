#include <chrono>
#include <future>
#include <thread>

#include "memory.h"
#include "support/errors.h"

namespace dsec::store {
namespace {

using namespace std::chrono_literals;
using test::fails_with;
using testing::ElementsAre;
using testing::Field;
using testing::IsEmpty;

class CatalogTest : public testing::Test {
 protected:
  void add(const std::string& name, const std::string& letters) {
    publish(*objects, catalog, image_of(name, letters));
  }

  void add_garbage(const std::string& letters) {
    add("garbage", letters);
    catalog.erase("garbage");
  }

  std::string packs_left() {
    std::string left;
    for (const char letter : std::string("abcd")) {
      if (objects->stat("packs/" + packs_of({letter})[0])) left += letter;
    }
    return left;
  }

  std::string packs_after_collecting() {
    catalog.collect(false);
    return packs_left();
  }

  void pass(int64_t seconds) {
    const std::lock_guard lock(shelf.mutex);
    shelf.now += seconds;
  }

  // Another node, whose calls fail from the first that starts with `call`.
  std::shared_ptr<Memory> dying_at(const std::string& call) {
    auto dying = std::make_shared<Memory>(shelf);
    dying->before = [call, is_dead = false](Memory::Lock& /*lock*/, const std::string& next) mutable {
      is_dead = is_dead || next.starts_with(call);
      if (is_dead) throw Error(Code::store_unavailable, "dead");
    };
    return dying;
  }

  Shelf shelf;
  std::shared_ptr<Memory> objects = std::make_shared<Memory>(shelf);
  Catalog catalog{objects, "node"};
};

auto called(const std::string& name) { return Field(&Entry::name, name); }

TEST_F(CatalogTest, ANameIsAnyText) {
  const std::vector<std::string> names{"../\"\n\xff", "a", "a/b", std::string(512, 'z')};
  for (const std::string& name : names) add(name, "a");
  for (const std::string& name : names) EXPECT_EQ(catalog.named(name)->description, R"({"of": "a"})");
  EXPECT_THAT(catalog.all(), ElementsAre(called(names[0]), called("a"), called("a/b"), called(names[3])));
  EXPECT_FALSE(catalog.named("A"));
  EXPECT_TRUE(fails_with(Code::invalid_argument, "512", [&] { add(std::string(513, 'z'), "a"); }));
}

TEST_F(CatalogTest, ADigestFindsTheNamesThatHaveItNow) {
  for (const char* name : {"two", "one", "moved", "removed"}) add(name, "a");
  add("moved", "b");
  catalog.erase("removed");
  EXPECT_THAT(catalog.with_digest(image_of("", "a").digest), ElementsAre(called("one"), called("two")));
  EXPECT_THAT(catalog.with_digest(image_of("", "c").digest), IsEmpty());
}

TEST_F(CatalogTest, WhatDependsOnAPackGoesWithItAndOtherFilesStay) {
  add("kept", "a");
  add_garbage("ab");
  for (const std::string letter : {"a", "b"}) {
    catalog.put_conversion(image_of("", letter));
    objects->put("traces/" + packs_of(letter)[0], "trace");
  }
  for (const char* key : {"packs/README", "tmp/mine", "names/x.bak", "traces/x"})
    objects->put(key, "not ours");
  pass(7200);

  const Collected foreseen = catalog.collect(true);
  EXPECT_EQ(packs_left(), "ab");
  const size_t before = shelf.objects.size();
  EXPECT_EQ(catalog.collect(false).bytes, foreseen.bytes);
  EXPECT_EQ(foreseen.objects, 4U);  // The pack, its conversion and trace, and an entry of the index.
  EXPECT_EQ(shelf.objects.size(), before - 4);
  EXPECT_EQ(packs_left(), "a");
  EXPECT_TRUE(catalog.conversion(image_of("", "a").digest));
  EXPECT_FALSE(catalog.conversion(image_of("", "b").digest));
}

TEST_F(CatalogTest, AHoldOutlastsItsProcessButNotAMonth) {
  add_garbage("abc");
  Catalog(objects, "other").hold("01", packs_of("a"));
  catalog.hold("02", packs_of("b"));
  EXPECT_THAT(Catalog(objects, "other").held(), ElementsAre("01"));
  pass(29 * 24 * 3600);
  EXPECT_EQ(packs_after_collecting(), "ab");
  catalog.hold("02", packs_of("b"));
  pass(2 * 24 * 3600);
  EXPECT_EQ(packs_after_collecting(), "b");
  catalog.release("02");
  EXPECT_EQ(packs_after_collecting(), "");
}

TEST_F(CatalogTest, ADeadPublishersClaimRunsOut) {
  const auto dying = dying_at("put names/");
  Catalog other(dying, "other");
  EXPECT_THROW(publish(*dying, other, image_of("x", "a")), Error);
  pass(590);
  EXPECT_EQ(packs_after_collecting(), "a");
  pass(20);
  EXPECT_EQ(packs_after_collecting(), "");
  EXPECT_THAT(shelf.objects, IsEmpty());
}

TEST_F(CatalogTest, ADeadCollectorsNoticeDelaysOnlyItsOwnPacksAndRunsOut) {
  add_garbage("a");
  EXPECT_THROW(Catalog(dying_at("remove packs/"), "other").collect(false), Error);
  add("free", "b");
  auto waiting = std::async(std::launch::async, [&] { add("delayed", "a"); });
  EXPECT_EQ(waiting.wait_for(200ms), std::future_status::timeout);
  pass(64);
  waiting.get();
  EXPECT_EQ(packs_after_collecting(), "ab");
}

TEST_F(CatalogTest, AStoppedCollectorRemovesNoMoreAndTakesDownItsNotice) {
  add_garbage("a");
  const std::stop_source source;
  objects->before = [stop = source](Memory::Lock& /*lock*/, const std::string& call) mutable {
    if (call.starts_with("remove digests/")) stop.request_stop();
  };
  EXPECT_TRUE(fails_with(Code::unavailable, "stopped", [&] { catalog.collect(false, source.get_token()); }));
  EXPECT_EQ(packs_left(), "a");
  EXPECT_THAT(objects->list("notices"), IsEmpty());
}

TEST_F(CatalogTest, ARecordThatCantBeReadStopsACollection) {
  add("x", "a");
  add_garbage("b");
  catalog.hold("01", packs_of("a"));
  for (const std::string& key : {"names/" + sha256_hex("x"), std::string("holds/node/01")}) {
    const std::string whole = *objects->get(key, 4096);
    std::string changed = whole;
    changed[whole.find(packs_of("a")[0])] ^= 1;
    for (const std::string& damaged : {changed, whole.substr(0, 80), std::string()}) {
      objects->put(key, damaged);
      EXPECT_TRUE(fails_with(Code::unreadable_data, key + " in the store is damaged",
                             [&] { catalog.collect(false); }));
    }
    objects->put(key, "2" + whole.substr(1));
    EXPECT_TRUE(fails_with(Code::unreadable_data, "newer format", [&] { catalog.collect(false); }));
    objects->put(key, whole);
  }
  EXPECT_EQ(packs_left(), "ab");
}

// With next to no patience, a claim or a notice lives for two seconds.
TEST_F(CatalogTest, WhoeverWasCutOffForTooLongDoesNotGoOn) {
  add_garbage("a");
  const auto cut_off_from = [&](const std::string& call) {
    auto slow = std::make_shared<Memory>(shelf, 0.001);
    slow->before = [call, until = std::optional<std::chrono::steady_clock::time_point>()](
                       Memory::Lock& lock, const std::string& next) mutable {
      if (!until && next.starts_with(call)) until = std::chrono::steady_clock::now() + 2100ms;
      if (!until) return;
      lock.unlock();
      std::this_thread::sleep_until(*until);
      lock.lock();
    };
    return slow;
  };
  auto collecting =
      std::async(std::launch::async, [&] { Catalog(cut_off_from("put notices/"), "c").collect(false); });
  Catalog publisher(cut_off_from("list notices"), "p");
  const auto claim = publisher.claim(packs_of("b"));
  EXPECT_TRUE(
      fails_with(Code::store_unavailable, "was collected", [&] { publisher.put(image_of("x", "b")); }));
  EXPECT_TRUE(fails_with(Code::store_unavailable, "collection stopped", [&] { collecting.get(); }));
  EXPECT_EQ(packs_left(), "a");
  EXPECT_FALSE(catalog.named("x"));
}

}  // namespace
}  // namespace dsec::store
