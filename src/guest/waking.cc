#include "guest/waking.h"

#include <fcntl.h>
#include <linux/random.h>
#include <sys/ioctl.h>

#include <chrono>

#include "base/error.h"
#include "base/files.h"
#include "trunk/clocks.h"
#include "trunk/interface.h"

namespace dsec::guest {
namespace {

void reseed(const std::string& seed) {
  struct {
    int bits;
    int size;
    std::array<char, 64> bytes;
  } entropy{};
  entropy.size = static_cast<int>(seed.copy(entropy.bytes.data(), entropy.bytes.size()));
  entropy.bits = 8 * entropy.size;
  static const Fd pool = open_at(AT_FDCWD, "/dev/urandom", O_WRONLY);  // Root may remove the name.
  check(::ioctl(pool.get(), RNDADDENTROPY, &entropy), "add randomness");
  check(::ioctl(pool.get(), RNDRESEEDCRNG), "reseed");
}

}  // namespace

void Waking::wake(const trunk::Wake& wake) {
  const int64_t monotonic = trunk::now_ns<std::chrono::steady_clock>();
  skew_ns_ = wake.monotonic_ns - monotonic;
  // By what was slept, so that a clock which the sandbox has set stays that far off.
  const std::optional<int64_t> lead = std::exchange(realtime_lead_ns_, wake.realtime_ns - monotonic);
  const int64_t time =
      lead ? trunk::now_ns<std::chrono::system_clock>() + *realtime_lead_ns_ - *lead : wake.realtime_ns;
  const timespec set{.tv_sec = time / 1'000'000'000, .tv_nsec = time % 1'000'000'000};
  ::clock_settime(CLOCK_REALTIME, &set);
  reseed(wake.seed);
  take_address(wake.address);
}

void Waking::take_address(const trunk::Address& address) try {
  if (std::exchange(address_, address.own) == address.own) return;
  const trunk::Interface link("eth0");
  link.set_address(address.own);
  if (address.own != 0) link.add_default_route(address.gateway);
} catch (const Error&) {  // NOLINT(bugprone-empty-catch): the sandbox has taken its device down, or away.
}

}  // namespace dsec::guest
