#include "vm/watchdog.h"

#include <fmt/format.h>

#include "base/error.h"
#include "base/process.h"
#include "base/sockets.h"

namespace dsec::vm {

constexpr std::chrono::seconds kBetweenLooks(1);

Fd call_agent(trunk::Trunk& trunk, wire::Type type, std::string_view payload) {
  auto [ours, carried] = make_stream_pair();
  set_nonblocking(carried.get(), true);
  wire::send(ours.get(), type, payload);
  trunk.carry(std::move(carried), type);
  return std::move(ours);
}

std::optional<Watchdog::Time> Watchdog::tend(trunk::Trunk& trunk, const Qemu& qemu) {
  const Time now = std::chrono::steady_clock::now();
  if (ping_ && wait_readable(ping_.get(), {})) ping_.reset();
  if (trunk.calls() == 0) {
    rest();
    return std::nullopt;
  }
  if (std::exchange(replies_, trunk.replies()) != trunk.replies() || !looked_at_) {
    silence_.restart();
    looked_at_ = now;
  }
  if (now < *looked_at_ + kBetweenLooks) return *looked_at_ + kBetweenLooks;

  looked_at_ = now;
  const std::chrono::nanoseconds silence = silence_.sample(qemu);
  if (silence >= patience_ && ping_) {
    throw Error(Code::sandbox_crashed, fmt::format("it has hung: its agent did not answer for {} s",
                                                   patience_ / std::chrono::seconds(1)));
  }
  if (silence >= patience_ / 6 && !ping_) {
    ping_ = call_agent(trunk, wire::Type::ping);
    silence_.restart();
    silence_.sample(qemu);
  }
  return now + kBetweenLooks;
}

}  // namespace dsec::vm
