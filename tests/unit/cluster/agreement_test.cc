#include <gmock/gmock.h>

#include <random>

#include "cluster/key_homes.h"
#include "cluster/quotas.h"
#include "cluster/shared_records.h"

namespace dsec::cluster {
namespace {

using Members = std::map<std::string, Member, std::less<>>;

Members members_up_to(size_t count) {
  Members members;
  for (size_t number = 0; number < count; ++number) members["n" + std::to_string(number)].present_since = 1;
  return members;
}

// Members of different releases must agree on these.
TEST(Slots, AreTheSameInEveryRelease) {
  EXPECT_EQ(stable_hash("a"), 0x02c0bdbf481420f8U);
  EXPECT_EQ(slot_of("abc0123456789def"), 0xabc);
}

TEST(Slots, MoveOnlyToANodeThatJoinsAndNeverToTheBurstPool) {
  Members members = members_up_to(8);
  HomeTable before;
  before.update(members);
  members["new"].present_since = 1;
  members["cloud"] = {.pool = kBurstPool, .present_since = 1};
  HomeTable after;
  after.update(members);
  size_t moved = 0;
  for (size_t slot = 0; slot < kSlots; ++slot) {
    if (after.home_of(slot) == before.home_of(slot)) continue;
    EXPECT_EQ(after.home_of(slot), "new");
    ++moved;
  }
  EXPECT_NEAR(moved, kSlots / 9.0, kSlots / 50.0);
}

TEST(Fences, RefuseWhatAnEarlierHomeHasBoundAndAnEarlierHomesQuestion) {
  const auto question = [](const char* home, int revision) {
    return boost::json::object{
        {"slots", Slots().set(0xabc).to_string()}, {"home", home}, {"revision", revision}};
  };
  Fences fences;
  const Errand old{.digest = "abc1", .home_run = "old"};
  EXPECT_STREQ(fences.find_refusal(old), kLacksFence);
  fences.raise(question("old", 5));
  EXPECT_EQ(fences.find_refusal(old), nullptr);
  fences.raise(question("new", 6));
  EXPECT_STREQ(fences.find_refusal(old), kHasOtherFence);
  EXPECT_THROW(fences.raise(question("old", 5)), Error);
}

TEST(Errand, SurvivesItsHeaderAndIgnoresWhatALaterReleaseAdds) {
  const Errand sent{.node = "a", .ticket = 7, .terms = Errand::Terms::offer, .digest = "d", .is_part = true};
  EXPECT_EQ(encode(decode_errand(encode(sent) + " later=1 bare")), encode(sent));
}

TEST(Transactions, OfALargeRemovalStayWithinEtcdsLimitsAndEndWithTheProject) {
  iam::Change change{.removed = {iam::Project{.path = "lab"}, iam::Project{.path = "lab/team"}}};
  for (int number = 0; number < 9000; ++number)
    change.removed.emplace_back(iam::Token{.id = std::to_string(number), .scope = {.project = "lab/team"}});
  const std::vector<Etcd::Transaction> transactions = transactions_for(change);
  ASSERT_EQ(transactions.size(), 3);
  for (const Etcd::Transaction& each : transactions)
    EXPECT_LE(each.writes.size(), Etcd::Transaction::kMostWrites);
  EXPECT_EQ(transactions.back().writes.back().key, "iam/project lab ");
}

// Each gateway sees the others' creations only at its own rounds, which come at random.
TEST(Quotas, AreNeverPassedByMoreThanATenthWhateverTheGatewaysSee) {
  for (uint64_t seed = 1; seed <= 30; ++seed) {
    std::mt19937_64 random(seed);
    const size_t count = 2 + random() % 5;
    const auto quota = static_cast<int64_t>(1 + random() % 400);
    iam::Project project{.path = "lab"};
    project.quota[iam::kSandboxes] = quota;
    iam::Directory directory;
    directory.apply({.put = {project}});
    const iam::Ledger::Account account{{"lab"}};
    const iam::Amounts one{1};

    struct Gateway {
      explicit Gateway(const iam::Directory& records) : quotas(records) {}
      Quotas quotas;
      std::list<Claim> claims;
    };
    std::list<Gateway> gateways;
    while (gateways.size() < count) gateways.emplace_back(directory);
    int64_t live = 0;
    for (int step = 0; step < 20'000; ++step) {
      Gateway& gateway =
          *std::next(gateways.begin(), static_cast<ptrdiff_t>(random() % (1 + random() % count)));
      if (random() % 20 == 0) {
        gateway.claims.clear();
        gateway.quotas.take_report({.report = {.accounts = {{account, {live}}}}});
      } else if (!gateway.quotas.ledger().find_refusal(account.owner, one) &&
                 gateway.quotas.is_within_share(account.owner, one, count)) {
        gateway.claims.emplace_back(gateway.quotas, account, one);
        ++live;
      }
    }
    EXPECT_GE(live, quota) << seed;
    EXPECT_LE(live, quota + std::max(quota / 10, static_cast<int64_t>(count) - 1)) << seed;
  }
}

}  // namespace
}  // namespace dsec::cluster
