#include "net/gateway/udp_flow.h"

#include <sys/socket.h>

#include "async/event.h"

namespace dsec::net {
namespace {

using async::Clock;

constexpr std::chrono::seconds kIdleTime(30);
constexpr size_t kMaxEarly = 4;

}  // namespace

void UdpFlow::send(std::string_view payload) {
  last_use_ = Clock::now();
  if (!socket_) {
    if (early_.size() < kMaxEarly) early_.emplace_back(payload);
  } else if (::send(socket_.get(), payload.data(), payload.size(), 0) < 0 && errno == ECONNREFUSED) {
    give_up(errno);
  }
}

async::Task<> UdpFlow::carry() {
  static std::array<char, UINT16_MAX> buffer;  // Never held across a wait.
  socket_ = make_socket();
  const sockaddr_in server = to_sockaddr(servers_.front());
  if (::connect(socket_.get(), reinterpret_cast<const sockaddr*>(&server), sizeof server) < 0)
    co_return give_up(errno);
  watch_.emplace(shared_.loop, socket_.get());
  for (const std::string& payload : std::exchange(early_, {})) send(payload);
  while (!is_cut_ && Clock::now() < last_use_ + kIdleTime) {
    const ssize_t size = ::recv(socket_.get(), buffer.data(), buffer.size(), 0);
    if (size >= 0) {
      last_use_ = Clock::now();
      shared_.site.send(
          datagram(ends_.destination, ends_.source, {buffer.data(), static_cast<size_t>(size)}));
      co_await async::yield();
    } else if (errno == EAGAIN) {
      co_await watch_->wait(async::Ready::to_read, last_use_ + kIdleTime - Clock::now());
    } else if (errno != EMSGSIZE) {
      give_up(errno);
    }
  }
}

// A socket hears only of a closed port, unless it asks for more.
void UdpFlow::turn_away(Unreachable why) {
  if (why == Unreachable::port)
    shared_.site.send(unreachable_for(datagram(ends_.source, ends_.destination, {}), why));
}

void UdpFlow::interrupt() {
  if (watch_) watch_->wake(async::Ready::to_read);
}

}  // namespace dsec::net
