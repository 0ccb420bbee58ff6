#include "backend/fncall/stopwatch.h"

#include <gtest/gtest.h>

namespace dsec::backend {
namespace {

// When a timeout of 2 s runs out for a program that always does the same, or minus when it starves.
double end_of(Stopwatch::Sample sample, std::optional<double> cores_had, std::optional<double> limit = {}) {
  for (Stopwatch stopwatch(2, limit);;) {
    const double now = stopwatch.next_look();
    if (cores_had) sample.cpu_seconds = now * *cores_had;
    stopwatch.look(now, sample);
    if (stopwatch.has_run_out()) return now;
    if (stopwatch.is_starved()) return -now;
  }
}

TEST(Stopwatch, OnAQuietNodeItIsTheWallTime) {
  EXPECT_NEAR(end_of({}, 0), 2, 0.01);
  EXPECT_NEAR(end_of({.computing = 1}, 1), 2, 0.01);
  EXPECT_NEAR(end_of({.computing = 8}, 8), 2, 0.01);
  EXPECT_NEAR(end_of({.computing = 1}, 1, 4), 2, 0.01);
}

TEST(Stopwatch, WaitingForTheCoresThatAreItsDueIsNotCharged) {
  EXPECT_NEAR(end_of({.computing = 1}, 0.25), 8, 0.01);
  EXPECT_NEAR(end_of({.computing = 8}, 1), 2, 0.01);
  EXPECT_NEAR(end_of({.computing = 8}, 1, 4), 8, 0.01);
}

TEST(Stopwatch, WaitingForItsOwnQuotaIs) { EXPECT_NEAR(end_of({.computing = 1}, 0.25, 0.25), 2, 0.01); }

TEST(Stopwatch, WaitingForADiskIsForgivenOnlyOnce) {
  EXPECT_NEAR(end_of({.waits_for_disk = true}, 0), 4, 0.01);
}

TEST(Stopwatch, WithNoCountOfCpuTimeAllIsCharged) { EXPECT_NEAR(end_of({.computing = 1}, {}), 2, 0.01); }

TEST(Stopwatch, AProgramThatGetsNoCoreStarves) { EXPECT_NEAR(end_of({.computing = 1}, 0), -62, 0.2); }

}  // namespace
}  // namespace dsec::backend
