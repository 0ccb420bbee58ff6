#include "cli/relay.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>

#include "base/error.h"
#include "base/units.h"

namespace dsec::cli {
namespace {

constexpr size_t kBufferSize = 256 * kKiB;

struct Direction {
  enum class State { open, ended, refused, cut };

  int from;
  int to;
  std::string_view pending;
  State state = State::open;
  std::unique_ptr<char[]> buffer = std::make_unique_for_overwrite<char[]>(kBufferSize);

  // Never blocks.
  void step() {
    if (pending.empty()) {
      const ssize_t count = ::recv(from, buffer.get(), kBufferSize, MSG_DONTWAIT);
      if (count == 0) state = State::ended;
      if (count < 0 && errno != EAGAIN) state = State::cut;
      if (count <= 0) return;
      pending = {buffer.get(), static_cast<size_t>(count)};
    }
    const ssize_t count = ::send(to, pending.data(), pending.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count < 0 && errno != EAGAIN) state = State::refused;
    if (count > 0) pending.remove_prefix(count);
  }

  pollfd wait() const {
    if (state != State::open) return {.fd = -1};
    return pending.empty() ? pollfd{.fd = from, .events = POLLIN} : pollfd{.fd = to, .events = POLLOUT};
  }
};

bool has_hung_up(int socket) {
  pollfd wait{.fd = socket};
  return ::poll(&wait, 1, 0) > 0;
}

}  // namespace

void set_reset_on_close(int socket, bool on) {
  const linger at_once{.l_onoff = on ? 1 : 0};
  ::setsockopt(socket, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
}

bool relay(int local, int tunnel, std::string_view first, const std::atomic<bool>& tls_was_cut) {
  using State = Direction::State;
  std::array<Direction, 2> directions{
      {{.from = local, .to = tunnel}, {.from = tunnel, .to = local, .pending = first}}};
  while (directions[0].state == State::open || directions[1].state == State::open) {
    std::array waits{directions[0].wait(), directions[1].wait()};
    check(TEMP_FAILURE_RETRY(::poll(waits.data(), waits.size(), -1)), "wait for a connection");
    for (size_t i = 0; i < directions.size(); ++i) {
      if (waits[i].revents == 0) continue;
      Direction& direction = directions[i];
      direction.step();
      if (direction.state == State::cut) return false;
      // A side that refuses bytes may have sent some before it went, so the other direction goes on.
      if (direction.state != State::ended) continue;
      // A Unix socket has no reset: there it is a close while the other direction is open.
      const bool was_reset = directions[1 - i].state != State::ended && has_hung_up(direction.from);
      if (was_reset || (direction.from == tunnel && tls_was_cut)) return false;
      ::shutdown(direction.to, SHUT_WR);
    }
  }
  return directions[0].state == State::ended && directions[1].state == State::ended;
}

}  // namespace dsec::cli
