#include "backend/vm/spares.h"

#include <gtest/gtest.h>

#include <atomic>

namespace dsec::backend {
namespace {

class SparesTest : public testing::Test {
 protected:
  bool start(const std::string& kind) {
    const auto spare = spares.take(kind, kind, [this, kind] {
      note(kind, 1);
      return SandboxParts{.id = kind};
    });
    if (spare) note(kind, -1);
    return spare.has_value();
  }

  void note(const std::string& kind, int change) {
    const std::lock_guard lock(mutex);
    standing[kind] += change;
    if (standing[kind] == 0) standing.erase(kind);
  }

  bool comes_to(const std::map<std::string, int>& wanted) {
    for (int tries = 0; tries < 3000; ++tries, std::this_thread::sleep_for(std::chrono::milliseconds(10))) {
      const std::lock_guard lock(mutex);
      if (standing == wanted) return true;
    }
    return false;
  }

  std::mutex mutex;
  std::map<std::string, int> standing;
  std::atomic<bool> is_short = false;
  Spares spares{
      350 * kMiB,
      {[](const SandboxParts&) { return 100 * kMiB; },
       [this](const SandboxParts& spare) { note(spare.id, -1); }, [this] { return is_short.load(); }}};
};

TEST_F(SparesTest, FollowDemandWithinTheBudgetAndTheLatestKindGoesFirst) {
  start("once");
  for (int count = 0; count < 9; ++count) start("busy");
  EXPECT_TRUE(comes_to({{"busy", 3}}));
  for (int count = 0; count < 2; ++count) start("later");
  EXPECT_TRUE(comes_to({{"busy", 1}, {"later", 2}}));
  EXPECT_TRUE(start("busy"));
  spares.close();
  EXPECT_TRUE(standing.empty());
}

TEST_F(SparesTest, GoWhenMemoryIsShortOrTheirImageIsRemoved) {
  for (int count = 0; count < 2; ++count) start("a");
  EXPECT_TRUE(comes_to({{"a", 2}}));
  is_short = true;
  EXPECT_TRUE(comes_to({}));
  is_short = false;
  EXPECT_TRUE(comes_to({{"a", 2}}));
  spares.forget_if([](const std::string& image) { return image == "a"; });
  EXPECT_TRUE(comes_to({}));
}

}  // namespace
}  // namespace dsec::backend
