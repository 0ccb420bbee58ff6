#include "trunk/trunk.h"

#include <sys/socket.h>
#include <unistd.h>

#include <csignal>
#include <random>

#include "base/sockets.h"
#include "support/errors.h"
#include "trunk/kernel_modules.h"

namespace dsec::trunk {
namespace {

using testing::ElementsAre;

std::pair<Fd, Fd> make_quick_pair() {
  auto ends = make_stream_pair();
  for (const Fd* end : {&ends.first, &ends.second}) set_nonblocking(end->get(), true);
  return ends;
}

struct End final : Trunk::Owner {
  explicit End(Trunk::Side side) : trunk(side, *this) {}

  void take(Signal signal, std::string_view /*payload*/) override { signals.push_back(signal); }
  Fd open_call(wire::Type /*type*/) override {
    auto [ours, theirs] = make_quick_pair();
    calls.push_back(std::move(theirs));
    return std::move(ours);
  }

  Trunk trunk;
  std::vector<Signal> signals;
  std::vector<Fd> calls;  // The agent's ends.
};

class TrunkTest : public testing::Test {
 protected:
  TrunkTest() {
    ::signal(SIGPIPE, SIG_IGN);
    host.trunk.set_line(line.first.get());
    guest.trunk.set_line(line.second.get());
  }

  void turn(int times = 20) {
    while (times-- > 0) {
      for (End* end : {&host, &guest}) {
        Polls polls;
        end->trunk.watch(polls);
        polls.wait(std::chrono::seconds(0));
        end->trunk.advance(polls);
      }
    }
  }

  Fd call() {
    auto [callers, carried] = make_quick_pair();
    host.trunk.carry(std::move(carried), wire::Type::run);
    turn();
    return std::move(callers);
  }

  // Returns how much it took.
  size_t flood(int socket) {
    const std::string bytes(64 * kKiB, 'x');
    size_t total = 0;
    for (ssize_t count = 0; (count = ::write(socket, bytes.data(), bytes.size())) > 0; turn()) total += count;
    return total;
  }

  static std::string drain(int socket) {
    std::string all;
    std::string buffer(64 * kKiB, '\0');
    for (ssize_t count = 0; (count = ::read(socket, buffer.data(), buffer.size())) > 0;)
      all.append(buffer, 0, count);
    return all;
  }

  static bool has_hung_up(int socket) {
    pollfd watched{.fd = socket};
    return ::poll(&watched, 1, 0) > 0;
  }

  std::pair<Fd, Fd> line = make_quick_pair();
  End host{Trunk::Side::host};
  End guest{Trunk::Side::guest};
};

TEST_F(TrunkTest, PassesOverWhatAnEarlierAgentLeftOnTheLine) {
  host.trunk.seek(Signal::hello);
  write_all(line.second.get(), std::string(40 * kKiB, '\x01'));
  guest.trunk.send(Signal::report, "stale");
  guest.trunk.send(Signal::hello, std::string(kHelloBytes, 'n'));
  guest.trunk.send(Signal::started);
  turn();
  EXPECT_THAT(host.signals, ElementsAre(Signal::hello, Signal::started));
}

TEST_F(TrunkTest, CarriesEveryByteOfEachCallInOrderAndThenItsEnd) {
  std::mt19937 random(1);
  std::vector<Fd> callers;
  std::vector<std::string> sent(4);
  std::vector<std::string> received(4);
  while (callers.size() < sent.size()) callers.push_back(call());
  for (int step = 0; step < 600; ++step, turn(1)) {
    const size_t writer = random() % sent.size();
    const std::string bytes(1 + random() % 100'000, static_cast<char>(random()));
    sent[writer].append(bytes, 0,
                        std::max<ssize_t>(::write(guest.calls[writer].get(), bytes.data(), bytes.size()), 0));
    const size_t reader = random() % sent.size();
    received[reader] += drain(callers[reader].get());
  }
  guest.calls.clear();
  for (int step = 0; step < 100; ++step, turn(1)) {
    for (size_t index = 0; index < sent.size(); ++index) received[index] += drain(callers[index].get());
  }
  EXPECT_TRUE(sent == received);
  EXPECT_TRUE(has_hung_up(callers[0].get()));
  EXPECT_EQ(host.trunk.calls() + guest.trunk.calls(), 0);
}

TEST_F(TrunkTest, AStalledCallHoldsLittleAndHoldsUpNoOther) {
  const Fd stalled = call();
  const Fd other = call();
  EXPECT_LT(flood(guest.calls[0].get()), 2 * kMiB);
  write_all(guest.calls[1].get(), "through");
  turn();
  EXPECT_EQ(drain(other.get()), "through");
}

TEST_F(TrunkTest, AnAgentThatIsNotReadingHearsThatItsCallerHasLeft) {
  Fd caller = call();
  flood(caller.get());
  caller.reset();
  turn();
  EXPECT_TRUE(has_hung_up(guest.calls[0].get()));
}

TEST_F(TrunkTest, WhatIsSentInSilenceFollowsTheFirstWord) {
  host.trunk.send(Signal::hush);
  host.trunk.fall_silent();
  host.trunk.send(Signal::address);
  turn();
  EXPECT_THAT(guest.signals, ElementsAre(Signal::hush));
  host.trunk.speak(Signal::wake, {});
  turn();
  EXPECT_THAT(guest.signals, ElementsAre(Signal::hush, Signal::wake, Signal::address));
}

TEST_F(TrunkTest, AGuestThatSendsPastItsCreditIsFoundOut) {
  const Fd caller = call();
  const std::string frame = std::string("\1\2\0\0\1\0\0\0\0\x10\0\0", 12) + std::string(4096, 'x');
  EXPECT_TRUE(test::fails_with(Code::sandbox_crashed, "garbled", [&] {
    for (int count = 0; count < 1000; ++count, turn(1)) write_all(line.second.get(), frame);
  }));
}

TEST_F(TrunkTest, SoIsNoise) {
  write_all(line.second.get(), "echo hello > /dev/vport0p1\n");
  EXPECT_TRUE(test::fails_with(Code::sandbox_crashed, "garbled", [&] { turn(); }));
}

TEST_F(TrunkTest, AndACallOfNoType) {
  write_all(line.first.get(), std::string("\1\1\0\0\1\0\0\0\0\0\0\0", 12));
  EXPECT_TRUE(test::fails_with(Code::sandbox_crashed, "garbled", [&] { turn(); }));
}

TEST(KernelModules, ComeAfterWhatTheyNeed) {
  const char* const dependencies = "net/nf-nat.ko.xz: net/nf_conntrack.ko.xz lib/crc.ko.xz\nlib/crc.ko.xz:\n";
  EXPECT_THAT(files_of_module(dependencies, "nf_nat"),
              ElementsAre("lib/crc.ko.xz", "net/nf_conntrack.ko.xz", "net/nf-nat.ko.xz"));
  EXPECT_THAT(files_of_module(dependencies, "nf"), ElementsAre());
  EXPECT_THAT(modules_called("# A comment\nalias fs-x x\nalias net-pf-1* one\n", "net-pf-16"),
              ElementsAre("one"));
}

}  // namespace
}  // namespace dsec::trunk
