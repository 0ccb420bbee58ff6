#include "node/port_tunnel.h"

#include <spdlog/spdlog.h>
#include <sys/socket.h>

#include <array>
#include <optional>

#include "async/pump.h"
#include "base/on_exit.h"
#include "base/units.h"
#include "node/ports.h"

namespace dsec::node {
namespace {

using async::Clock;
using async::Task;

// For what a side sent before it went, if the other doesn't take it.
constexpr auto kDrainPatience = std::chrono::seconds(30);
constexpr auto kAnswerPatience = std::chrono::seconds(30);
// A bound in time would turn a slow reader's orderly end into a reset.
constexpr size_t kMaxDiscarded = 1024 * kMiB;

class Tunnel {
 public:
  Tunnel(Call& call, async::Stream& client, async::Stream& inside, InnerReset reset)
      : call_(call), sides_{{{client}, {inside}}} {
    sides_[1].hides_reset = reset == InnerReset::becomes_end;
  }
  Tunnel(const Tunnel&) = delete;
  Tunnel& operator=(const Tunnel&) = delete;
  ~Tunnel() {
    call_.on_cancel(nullptr);
    for (Side& side : sides_) side.stream.on_hangup(nullptr);
  }

  Task<> run(std::string_view first) {
    for (Side& side : sides_) {
      side.stream.reset_on_close(true);  // So that a node that is killed doesn't fake an orderly end.
      if (!side.hides_reset) side.stream.on_hangup([this, &side] { note_gone(side); });
    }
    call_.on_cancel([this] { abort(); });
    call_.services().loop.spawn(carry(sides_[0], first));
    call_.services().loop.spawn(carry(sides_[1], {}));
    while (!sides_[0].is_drained || !sides_[1].is_drained) {
      for (Side& side : sides_) {
        if (!side.gone_at || other(side).is_drained) continue;
        if (side.is_drained) other(side).stream.suspend_reading(true);  // Nobody is left to tell.
        if (Clock::now() > *side.gone_at + kDrainPatience) abort();
      }
      if (has_ended(call_)) abort();
      changed_.clear();
      co_await changed_.wait(kEndCheckInterval);
    }
    const bool is_broken =
        sides_[0].stream.is_broken() || (sides_[1].stream.is_broken() && !sides_[1].hides_reset);
    for (Side& side : sides_) is_broken ? side.stream.abort() : side.stream.reset_on_close(false);
  }

 private:
  struct Side {
    async::Stream& stream;
    std::optional<Clock::time_point> gone_at;  // It takes no more, but what it sent can still be read.
    bool is_drained = false;                   // No more is read from it.
    bool hides_reset = false;
  };

  Side& other(const Side& side) { return sides_[&side == sides_.data() ? 1 : 0]; }

  // A Unix socket has no reset. The nearest thing is a close that doesn't wait for the other direction.
  bool was_cut(Side& side) {
    if (side.hides_reset) return false;
    return side.stream.is_broken() || (!other(side).is_drained && side.stream.has_hung_up());
  }

  void note_gone(Side& side) {
    side.gone_at = side.gone_at.value_or(Clock::now());
    changed_.set();
  }

  void abort() {
    for (Side& side : sides_) side.stream.abort();
  }

  // Up to its end, since closing a socket with unread data would reset it.
  Task<> discard(Side& from) {
    std::string buffer(64 * kKiB, '\0');
    for (size_t total = 0; total <= kMaxDiscarded;) {
      const size_t count = co_await from.stream.read_some(buffer);
      if (count == 0) co_return;
      total += count;
    }
    abort();
  }

  Task<> carry(Side& from, std::string_view first) {
    Side& to = other(from);
    try {
      async::Pump pump(from.stream, to.stream);
      const bool is_delivered = co_await pump.run(first);
      if (!is_delivered && to.hides_reset) co_await discard(from);
      if (!is_delivered && !to.hides_reset) {
        note_gone(to);
      } else if (was_cut(from) || has_ended(call_)) {
        abort();
      } else {
        co_await to.stream.finish_writing();
      }
    } catch (const std::exception& error) {
      spdlog::warn("{}: reset a tunnel: {}", call_.sandbox().record().id, error.what());
      abort();
    }
    from.is_drained = true;
    changed_.set();
  }

  Call& call_;
  std::array<Side, 2> sides_;
  async::Event changed_;
};

}  // namespace

Task<> run_tunnel(Call& call, async::Stream& client, Fd inside, InnerReset reset, std::string_view first) {
  async::Stream server(call.services().loop, std::move(inside));
  Tunnel tunnel(call, client, server, reset);
  co_await tunnel.run(first);
}

Task<> offer_tunnel(Call& call, async::Stream& client, Fd inside, InnerReset reset, bool may_be_ended) {
  std::array<char, 1> answer{};
  co_await client.offer_descriptor(inside.get());
  // The socket outlives a node that stops, and not the client's right to it.
  bool is_ended = false;
  if (may_be_ended)
    call.on_cancel([&] {
      is_ended = !call.services().stopping.stop_requested() && ::shutdown(inside.get(), SHUT_RDWR) == 0;
    });
  const OnExit unhook([&] { call.on_cancel(nullptr); });
  const size_t count = co_await client.read_some(answer, kAnswerPatience);
  if (count == 0) co_return;
  if (answer[0] != 'y') co_return co_await run_tunnel(call, client, std::move(inside), reset, {});

  // The call goes on, so that the sandbox isn't idle. A server that is killed seems to close in good order,
  // so the client asks.
  if (!may_be_ended) inside.reset();
  co_await client.read_some(answer);
  std::array<std::string_view, 1> verdict{"x"};
  if (is_ended || has_ended(call)) co_await client.write(verdict);
}

}  // namespace dsec::node
