#include <gmock/gmock.h>

#include "base/units.h"
#include "node/capacity/fair_queue.h"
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

}  // namespace
}  // namespace dsec::node
