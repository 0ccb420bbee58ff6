#include "backend/fncall/stopwatch.h"

#include <gtest/gtest.h>

#include <functional>

namespace dsec::backend {
namespace {

// When it runs out or starves, for a program that always does the same.
double end_of(Stopwatch& stopwatch, Doing doing, const std::function<std::optional<double>(double)>& cpu_at) {
  for (;;) {
    const double now = stopwatch.next_look();
    stopwatch.look(now, cpu_at(now), doing);
    if (stopwatch.has_run_out() || stopwatch.is_starved()) return now;
  }
}

double end_of(double timeout, Doing doing, double cores_had, std::optional<double> limit = {}) {
  Stopwatch stopwatch(timeout, limit);
  return end_of(stopwatch, doing, [&](double now) { return now * cores_had; });
}

TEST(Stopwatch, OnAQuietNodeItIsTheWallTime) {
  EXPECT_NEAR(end_of(2, Doing::nothing, 0), 2, 0.01);
  EXPECT_NEAR(end_of(2, Doing::computing, 1), 2, 0.01);
  EXPECT_NEAR(end_of(2, Doing::computing, 8), 2, 0.01);
}

TEST(Stopwatch, WaitingForACoreIsNotCharged) { EXPECT_NEAR(end_of(2, Doing::computing, 0.25), 8, 0.01); }

TEST(Stopwatch, WaitingForItsOwnQuotaIs) { EXPECT_NEAR(end_of(2, Doing::computing, 0.25, 0.25), 2, 0.01); }

TEST(Stopwatch, WaitingForADiskIsForgivenOnlyOnce) {
  EXPECT_NEAR(end_of(2, Doing::waiting_for_disk, 0), 4, 0.01);
}

TEST(Stopwatch, WithNoCountOfCpuTimeAllIsCharged) {
  Stopwatch stopwatch(2, {});
  EXPECT_NEAR(end_of(stopwatch, Doing::computing, [](double) { return std::nullopt; }), 2, 0.01);
}

TEST(Stopwatch, AProgramThatGetsNoCoreStarvesAndDoesNotTimeOut) {
  Stopwatch stopwatch(2, {});
  EXPECT_NEAR(end_of(stopwatch, Doing::computing, [](double) { return 0; }), 62, 0.2);
  EXPECT_FALSE(stopwatch.has_run_out());
}

}  // namespace
}  // namespace dsec::backend
