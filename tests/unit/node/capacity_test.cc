#include <gmock/gmock.h>

#include <deque>

#include "async/loop.h"
#include "base/units.h"
#include "node/capacity/admission.h"
#include "node/capacity/fair_queue.h"
#include "node/capacity/gpus.h"
#include "node/capacity/portions.h"
#include "node/capacity/room.h"

namespace dsec::node {
namespace {

TEST(FairQueue, JobsTakeTurnsAndKeepTheirOrder) {
  FairQueue<int> queue;
  queue.push("many", 1);
  const auto second = queue.push("many", 2);
  for (const int item : {3, 4}) queue.push("many", item);
  const auto only = queue.push("gone", 5);
  for (const int item : {6, 7}) queue.push("few", item);
  queue.erase("gone", only);
  queue.erase("many", second);
  std::vector<int> order;
  while (!queue.empty()) order.push_back(queue.pop());
  EXPECT_THAT(order, testing::ElementsAre(1, 6, 3, 7, 4));
}

TEST(Room, TheMarginIsATenthOrLessOnAHostWithFewCores) {
  const backend::HostMemory memory{.bounds = {{"host", 100 * kGiB, 50 * kGiB}}};
  EXPECT_EQ(room_in(memory, 0, 64).margin, 10 * kGiB);
  EXPECT_EQ(room_in(memory, 0, 4).margin, kGiB);
}

TEST(Room, ReclaimBeginsBeforeNewSandboxesWait) {
  const auto room_with = [](uint64_t held) {
    return room_in({.bounds = {{"host", 100 * kGiB, 50 * kGiB}}, .held_by_sandboxes = held}, 1000, 4);
  };
  EXPECT_TRUE(room_with(750).is_restored());
  EXPECT_FALSE(room_with(800).is_short());
  EXPECT_TRUE(room_with(850).is_short());
  EXPECT_EQ(room_with(850).for_new_sandboxes(), 50);
  EXPECT_EQ(room_with(1200).for_new_sandboxes(), -300);
}

TEST(Room, ASmallBoundWithRoomDoesNotHideALargeOneWithNone) {
  EXPECT_EQ(room_in({.bounds = {{"host", 100 * kGiB, 5 * kGiB}}}, kGiB, 64).bound, "host");
}

// Lets so many wait at once, and gives the refusals of those that could not.
std::vector<Code> refusals_among(size_t count,
                                 const std::function<async::Task<>(async::Cancellation&)>& wait) {
  async::Loop loop;
  std::deque<async::Cancellation> waiters(count);
  std::vector<Code> refusals;
  size_t begun = 0;
  const auto one = [&](async::Cancellation& cancellation) -> async::Task<> {
    ++begun;
    try {
      co_await wait(cancellation);
    } catch (const Error& error) {
      refusals.push_back(error.code());
    }
  };
  const auto all = [&]() -> async::Task<> {
    for (async::Cancellation& each : waiters) loop.spawn(one(each));
    while (begun < count) co_await async::yield();
    for (async::Cancellation& each : waiters) each.request();
  };
  loop.run(all());
  return refusals;
}

TEST(Admission, OnlySoManyWait) {
  Admission admission(0, 1);
  const std::string job;
  const auto wait = [&](async::Cancellation& cancellation) -> async::Task<> {
    co_await admission.enter(job, kMiB, false, cancellation);
  };
  EXPECT_THAT(refusals_among(16'385, wait), testing::ElementsAre(Code::overloaded));
  EXPECT_EQ(admission.waiters(), 0);
}

TEST(Gpus, OnlySoManyWaitForOne) {
  const gpu::Inventory inventory{.devices = {{"a"}}};
  Gpus gpus(inventory, 1);
  const Gpus::Lease taken = gpus.restore("a", gpu::Mode::exclusive);
  const auto wait = [&](async::Cancellation& cancellation) -> async::Task<> {
    co_await gpus.acquire(gpu::Mode::shared, Gpus::Holder::call, cancellation);
  };
  EXPECT_THAT(refusals_among(16'385, wait), testing::ElementsAre(Code::overloaded));
}

TEST(InputRoom, OneProjectLeavesAQuarterAndWhoLeavesTheQueueLetsOthersIn) {
  async::Loop loop;
  InputRoom room(100);
  std::map<std::string, InputRoom::Share> shares;
  std::map<std::string, async::Cancellation> hangups;
  const auto take = [&](std::string project, size_t bytes) -> async::Task<> {
    try {
      InputRoom::Share share = co_await room.take(project, hangups[project], bytes);
      shares[project] = std::move(share);
    } catch (const Error& error) {
      EXPECT_EQ(error.code(), Code::unavailable);
    }
  };
  const auto settle = [&]() -> async::Task<size_t> {
    for (int round = 0; round < 20; ++round) co_await async::yield();
    co_return shares.size();
  };
  std::vector<size_t> counts;
  const auto all = [&]() -> async::Task<> {
    loop.spawn(take("a/first", 70));
    loop.spawn(take("a/second", 10));
    loop.spawn(take("large", 40));
    loop.spawn(take("small", 20));
    counts.push_back(co_await settle());
    hangups["large"].request();
    counts.push_back(co_await settle());
    shares.at("a/first").shrink(65);
    counts.push_back(co_await settle());
  };
  loop.run(all());
  EXPECT_THAT(counts, testing::ElementsAre(1, 2, 3));
}

}  // namespace
}  // namespace dsec::node
