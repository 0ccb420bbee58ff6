#include <gtest/gtest.h>

#include <algorithm>
#include <condition_variable>
#include <list>
#include <random>
#include <thread>

#include "base/error.h"
#include "memory.h"

namespace dsec::store {
namespace {

// Nodes that take turns, call by call, as a seed says, and of which some die.
class Race {
 public:
  using Role = std::function<void(Objects&, Catalog&)>;

  explicit Race(unsigned seed) : random_(seed) {}

  Shelf shelf;
  int waits = 0;
  int deaths = 0;

  size_t below(size_t bound) { return random_() % bound; }

  void add(const Role& role) {
    Actor& actor = actors_.emplace_back();
    actor.calls_to_live = below(4) == 0 ? below(40) : SIZE_MAX;
    actor.thread = std::jthread([this, &actor, role, id = std::to_string(actors_.size())] {
      const auto objects = std::make_shared<Memory>(shelf);
      objects->before = [&](Memory::Lock& lock, const std::string& call) { await_turn(actor, lock, call); };
      try {
        Catalog catalog(objects, id);
        role(*objects, catalog);
      } catch (const Error& error) {
        EXPECT_STREQ(error.what(), "dead");
      }
      const std::lock_guard lock(shelf.mutex);
      for (const std::string& key : actor.leases) {
        if (shelf.objects.contains(key)) shelf.objects[key].written_at = 1;
      }
      actor.has_ended = true;
      changed_.notify_all();
    });
  }

  void run() {
    Memory::Lock lock(shelf.mutex);
    while (!std::ranges::all_of(actors_, &Actor::has_ended)) {
      Actor& actor = *std::next(actors_.begin(), below(actors_.size()));
      actor.turns = 1 + below(below(2) == 0 ? 3 : 20);
      changed_.notify_all();
      changed_.wait(lock,
                    [&] { return actor.turns == 0 || actor.has_ended || (actor.is_parked && has_notice()); });
      actor.turns = 0;
    }
  }

 private:
  struct Actor {
    size_t turns = 0;
    size_t calls_to_live = 0;
    bool has_ended = false;
    bool has_claimed = false;
    bool is_parked = false;
    std::vector<std::string> leases;
    std::jthread thread;
  };

  bool has_notice() const {
    return std::ranges::any_of(shelf.objects, [](const auto& item) {
      return item.first.starts_with("notices/") && item.second.written_at > 1;
    });
  }

  void await_turn(Actor& actor, Memory::Lock& lock, const std::string& call) {
    if (actor.calls_to_live == 0) throw Error(Code::store_unavailable, "dead");
    // A user who reads the clock has found a notice in its way. Parked, it needn't sleep between its looks.
    actor.is_parked = actor.has_claimed && call.starts_with("put tmp/");
    waits += actor.is_parked ? 1 : 0;
    if (actor.is_parked) changed_.notify_all();
    changed_.wait(lock, [&] { return actor.turns > 0 && !(actor.is_parked && has_notice()); });
    actor.is_parked = false;
    if (--actor.turns == 0) changed_.notify_all();
    if (actor.calls_to_live == 1) ++deaths;
    if (actor.calls_to_live > 0) --actor.calls_to_live;
    if (call.starts_with("put claims/") || call.starts_with("put holds/")) actor.has_claimed = true;
    if (call.starts_with("put claims/") || call.starts_with("put notices/"))
      actor.leases.push_back(call.substr(4));
  }

  std::mt19937 random_;
  std::condition_variable changed_;
  std::list<Actor> actors_;
};

bool has_all(Objects& objects, const std::vector<std::string>& packs) {
  return std::ranges::all_of(packs,
                             [&](const std::string& id) { return objects.stat("packs/" + id).has_value(); });
}

TEST(Collecting, BreaksNoImageAndNoSandboxInAnyOrderOfCalls) {
  int waits = 0;
  int deaths = 0;
  int sandboxes = 0;
  for (unsigned seed = 0; seed < 400 && !HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    std::vector<std::string> in_use;
    Race race(seed);
    const auto objects = std::make_shared<Memory>(race.shelf);
    Catalog catalog(objects, "judge");
    publish(*objects, catalog, image_of("gone", "ab"));
    catalog.erase("gone");
    publish(*objects, catalog, image_of("going", "c"));

    race.add([](Objects& own, Catalog& node) { publish(own, node, image_of("gone", "ab")); });
    race.add([](Objects& own, Catalog& node) { publish(own, node, image_of("gone", "cd")); });
    race.add([](Objects& /*own*/, Catalog& node) { node.erase("going"); });
    race.add([&](Objects& own, Catalog& node) {
      const auto image = node.named("going");
      if (!image) return;
      node.hold("0", image->packs);
      if (has_all(own, image->packs)) in_use = image->packs;
    });
    for (size_t count = 1 + race.below(2); count > 0; --count) {
      race.add([](Objects& /*own*/, Catalog& node) { node.collect(false); });
    }
    race.run();

    catalog.collect(false);
    EXPECT_TRUE(has_all(*objects, in_use));
    for (const Entry& image : catalog.all()) {
      EXPECT_TRUE(has_all(*objects, image.packs)) << image.name;
      EXPECT_EQ(catalog.with_digest(image.digest).size(), 1U) << image.name;
      catalog.erase(image.name);
    }
    race.shelf.now += 31 * 24 * 3600;
    catalog.collect(false);
    for (const auto& [key, object] : race.shelf.objects) ADD_FAILURE() << key << " is left";
    waits += race.waits;
    deaths += race.deaths;
    sandboxes += in_use.empty() ? 0 : 1;
  }
  EXPECT_GT(std::min({waits, deaths, sandboxes}), 20);
}

}  // namespace
}  // namespace dsec::store
