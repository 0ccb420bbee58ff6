#include "backend/container/core_map.h"

#include <gmock/gmock.h>

#include <list>
#include <random>

namespace dsec::backend {
namespace {

using testing::ElementsAre;

TEST(CoreMap, IdleSandboxesSpreadAndStay) {
  CoreMap map({2, 3, 5, 7});
  CoreMap::Seat first(map, 2);
  const CoreMap::Seat second(map, 2);
  EXPECT_THAT(first.cores(), ElementsAre(2, 3));
  EXPECT_THAT(second.cores(), ElementsAre(5, 7));
  EXPECT_FALSE(first.set_demand(0));
  EXPECT_FALSE(first.set_demand(2));
}

TEST(CoreMap, WorkLeavesACoreThatOtherWorkIsOn) {
  CoreMap map({0, 1});
  CoreMap::Seat first(map, Cores{0});
  CoreMap::Seat second(map, Cores{0});
  EXPECT_FALSE(first.set_demand(1));
  EXPECT_TRUE(second.set_demand(1));
  EXPECT_THAT(second.cores(), ElementsAre(1));
}

TEST(CoreMap, BusySandboxesEndUpEvenFromAnyStart) {
  std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  for (int round = 0; round < 50; ++round) {
    CoreMap map({0, 1, 2, 3});
    std::list<CoreMap::Seat> seats;
    for (size_t left = 1 + random() % 20; left > 0; --left)
      seats.emplace_back(map, Cores{static_cast<int>(random() % 4)}).set_demand(1);
    seats.remove_if([&](const auto&) { return random() % 3 == 0; });
    for (auto& seat : seats) seat.set_demand(1);
    for (auto& seat : seats) seat.set_demand(1);
    std::array<int, 4> counts{};
    for (auto& seat : seats) {
      EXPECT_FALSE(seat.set_demand(1));
      ++counts.at(seat.cores().at(0));
    }
    EXPECT_LE(std::ranges::max(counts) - std::ranges::min(counts), 1);
  }
}

}  // namespace
}  // namespace dsec::backend
