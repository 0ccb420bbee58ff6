#include "cluster/placement.h"

#include <gmock/gmock.h>

#include "cluster/slots.h"

namespace dsec::cluster {
namespace {

Peers ready_nodes(size_t count, int64_t capacity = 3200) {
  Peers peers;
  for (size_t number = 0; number < count; ++number) {
    const std::string id = "node" + std::to_string(number);
    peers.push_back(std::make_shared<Peer>(Peer{.member = {.id = id,
                                                           .backends = {"container"},
                                                           .memory_mb = 1 << 20,
                                                           .capacity = capacity,
                                                           .present_since = 1},
                                                .hash = stable_hash(id),
                                                .is_heard = true}));
  }
  return peers;
}

Peer& place(Placement& placement, const Peers& peers, const Wish& wish) {
  Peer& peer = *placement.choose(Placement::survey(peers, wish, false).peers, wish);
  placement.note_images(peer, wish.images);
  return peer;
}

double fullest_over_mean(const Peers& peers) {
  int64_t most = 0;
  int64_t total = 0;
  for (const auto& peer : peers) {
    most = std::max(most, peer->sandboxes());
    total += peer->sandboxes();
  }
  return static_cast<double>(most * std::ssize(peers)) / static_cast<double>(total);
}

std::string reason_against(const Peers& peers, const Wish& wish) try {
  Placement::require_possible(peers, wish);
  return "none";
} catch (const Error& error) {
  return std::string(name_of(error.code())) + ": " + error.what();
}

TEST(Placement, SpreadsABurstOfOneImageBeforeAnyNodeHasReportedIt) {
  for (uint64_t seed = 1; seed <= 3; ++seed) {
    const Peers peers = ready_nodes(40);
    Placement placement(seed);
    const Wish wish{.images = marks_of_images("popular", {})};
    for (uint64_t ticket = 1; ticket <= 8000; ++ticket) place(placement, peers, wish).unreported[ticket];
    EXPECT_LT(fullest_over_mean(peers), 1.1) << seed;
  }
}

TEST(Placement, KeepsARareImageOnOneNodeWithoutUpsettingTheBalance) {
  const Peers peers = ready_nodes(40);
  Placement placement(1);
  size_t together = 0;
  for (size_t image = 0; image < 3000; ++image) {
    const Wish wish{.images = marks_of_images(std::to_string(image), {})};
    std::set<Peer*> used;
    for (int use = 0; use < 3; ++use)
      ++(*used.insert(&place(placement, peers, wish)).first)->report.sandboxes;
    together += used.size() == 1 ? 1 : 0;
  }
  EXPECT_GT(together, 2700);
  EXPECT_LT(fullest_over_mean(peers), 1.1);
}

TEST(Placement, PrefersAQuickNodeOnlyWhileItIsNotMuchFuller) {
  const Peers peers = ready_nodes(2);
  peers[0]->report = {.sandboxes = 1010, .start_seconds = 0.05};
  peers[1]->report = {.sandboxes = 1000, .start_seconds = 2};
  Placement placement(1);
  EXPECT_EQ(&place(placement, peers, {}), peers[0].get());
  peers[0]->report.sandboxes = 1030;
  EXPECT_EQ(&place(placement, peers, {}), peers[1].get());
}

TEST(Placement, FillsNodesByTheirSizeAndAvoidsOneThatIsShortOfMemory) {
  const Peers peers = ready_nodes(3, 1000);
  peers[1]->member.capacity = 3000;
  peers[2]->report.memory = 0.95;
  Placement placement(1);
  for (int count = 0; count < 800; ++count) ++place(placement, peers, {}).report.sandboxes;
  EXPECT_NEAR(peers[0]->sandboxes(), 200, 2);
  EXPECT_EQ(peers[2]->sandboxes(), 0);
}

TEST(Placement, SendsWorkWithAGpuToOneThatIsFree) {
  const Peers peers = ready_nodes(3);
  peers[0]->member.gpus = peers[1]->member.gpus = 1;
  peers[1]->report = {.sandboxes = 500, .free_gpus = 1};
  Placement placement(1);
  EXPECT_EQ(&place(placement, peers, {.needs_gpu = true}), peers[1].get());
}

TEST(Placement, SaysWhichConditionLeavesNoNodeAndDoesNotBlameTheRequestForALostOne) {
  const Peers peers = ready_nodes(2);
  peers[0]->member.gpus = 1;
  peers[1]->member.backends.emplace_back("microvm");
  EXPECT_EQ(reason_against(peers, {.backend = "microvm", .needs_gpu = true}),
            "unsupported: no node that has the back end 'microvm' has a GPU");
  EXPECT_EQ(reason_against(peers, {.needs_gpu = true}), "none");
  peers[0]->is_lost = true;
  EXPECT_THAT(reason_against(peers, {.needs_gpu = true}), testing::StartsWith("unavailable"));
}

}  // namespace
}  // namespace dsec::cluster
