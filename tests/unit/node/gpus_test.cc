#include "node/capacity/gpus.h"

#include <gmock/gmock.h>

#include <deque>

#include "async/loop.h"

namespace dsec::node {
namespace {

using async::Task;
using enum gpu::Mode;
using enum Gpus::Holder;

class TwoGpus : public testing::Test {
 protected:
  struct Asker {
    async::Cancellation cancellation;
    Gpus::Lease lease;
  };

  void run(Task<> scenario) { loop.run(then_cancel(std::move(scenario))); }

  Task<Asker*> ask(gpu::Mode mode, Gpus::Holder holder = call) {
    Asker& asker = askers.emplace_back();
    loop.spawn(acquire(asker, mode, holder));
    co_await settle();
    co_return &asker;
  }

  // A letter for each asker's device, or a dash.
  Task<std::string> given() {
    co_await settle();
    std::string letters;
    for (const Asker& asker : askers) letters += asker.lease ? asker.lease->name : "-";
    co_return letters;
  }

  async::Loop loop;
  gpu::Inventory inventory{.devices = {{"a"}, {"b"}}};
  Gpus gpus{inventory, 3};
  std::deque<Asker> askers;

 private:
  static Task<> settle() {
    for (int turn = 0; turn < 16; ++turn) co_await async::yield();
  }
  Task<> acquire(Asker& asker, gpu::Mode mode, Gpus::Holder holder) {
    asker.lease = co_await gpus.acquire(mode, holder, asker.cancellation);
  }
  Task<> then_cancel(Task<> scenario) {
    co_await std::move(scenario);
    for (Asker& asker : askers) asker.cancellation.request();
  }
};

TEST_F(TwoGpus, SharersDoNotStarveOneWhoWantsAWholeDevice) {
  const auto scenario = [&]() -> Task<> {
    for (int count = 0; count < 4; ++count) co_await ask(shared);
    co_await ask(exclusive);
    co_await ask(shared);
    std::string letters = co_await given();
    EXPECT_EQ(letters, "aaab--");
    askers[0].lease.reset();
    askers[3].lease.reset();
    letters = co_await given();
    EXPECT_EQ(letters, "-aa-ba");
  };
  run(scenario());
}

TEST_F(TwoGpus, NoDeviceDrainsForOneWhoHasLeftOrWhileASandboxHasIt) {
  const auto scenario = [&]() -> Task<> {
    co_await ask(exclusive, sandbox);
    co_await ask(shared);
    Asker* const leaver = co_await ask(exclusive);
    co_await ask(shared, sandbox);
    leaver->cancellation.request();
    co_await ask(exclusive);
    co_await ask(shared);
    const std::string letters = co_await given();
    EXPECT_EQ(letters, "ab-b-b");
  };
  run(scenario());
}

}  // namespace
}  // namespace dsec::node
