#include "vm/watchdog.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/process.h"
#include "base/sockets.h"

namespace dsec::vm {

constexpr std::chrono::seconds kBetweenLooks(1);

std::optional<Watchdog::Time> Watchdog::tend(trunk::Trunk& trunk, const Qemu& qemu) {
  const Time now = std::chrono::steady_clock::now();
  if (ping_ && wait_readable(ping_.get(), {})) ping_.reset();
  if (trunk.calls() == 0) {
    rest();
    return std::nullopt;
  }
  if (std::exchange(replies_, trunk.replies()) != trunk.replies() || !looked_at_) {
    silence_ = {};
    cpu_time_ = {};
    looked_at_ = now;
  }
  if (now < *looked_at_ + kBetweenLooks) return *looked_at_ + kBetweenLooks;

  looked_at_ = now;
  const std::chrono::nanoseconds before = std::exchange(cpu_time_, qemu.cpu_time());
  if (before.count() == 0) return now + kBetweenLooks;
  silence_ += qemu.is_at_work() ? std::min<std::chrono::nanoseconds>(cpu_time_ - before, kBetweenLooks)
                                : kBetweenLooks;
  if (silence_ >= patience_ && ping_) {
    throw Error(Code::sandbox_crashed, fmt::format("it has hung: its agent did not answer for {} s",
                                                   patience_ / std::chrono::seconds(1)));
  }
  if (silence_ >= patience_ / 6 && !ping_) {
    auto [ours, carried] = make_stream_pair();
    set_nonblocking(carried.get(), true);
    wire::send(ours.get(), wire::Type::ping);
    trunk.carry(std::move(carried), wire::Type::ping);
    ping_ = std::move(ours);
    silence_ = {};
  }
  return now + kBetweenLooks;
}

}  // namespace dsec::vm
