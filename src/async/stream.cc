#include "async/stream.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <vector>

#include "async/event.h"
#include "async/hangups.h"
#include "base/error.h"
#include "base/sockets.h"

namespace dsec::async {
namespace {

// A transfer that never has to wait must not keep the loop to itself.
constexpr unsigned kCallsPerTurn = 8;

constexpr char kTlsHandshakeRecord = 22;

Step step_of(ssize_t count, Ready ready) {
  if (count >= 0) return {.count = static_cast<size_t>(count)};
  if (errno == EAGAIN) return {.awaits = ready};
  if (errno == ENOMEM || errno == ENOBUFS) throw system_error(ready == Ready::to_read ? "receive" : "send");
  return {.is_broken = true};
}

}  // namespace

Stream::Stream(Loop& loop, Fd socket)
    : socket_(std::move(socket)), watch_(loop, socket_.get()), hangups_(loop.hangups()) {}

Stream::~Stream() { hangups_->forget(socket_.get()); }

Task<> Stream::wait(Ready ready, Duration patience) {
  calls_without_wait_ = 0;
  const bool in_time = co_await watch_.wait(ready, patience);
  if (!in_time) throw Error(Code::deadline_exceeded, "the other side of the connection stalled");
}

Task<bool> Stream::accept_tls(const TlsContext& context, Clock::time_point deadline) {
  char first = 0;
  while (!is_aborted_ && step_of(::recv(socket_.get(), &first, 1, MSG_PEEK), Ready::to_read).awaits) {
    co_await wait(Ready::to_read, deadline - Clock::now());
  }
  if (first != kTlsHandshakeRecord) co_return false;
  tls_.emplace(context, socket_.get());
  co_await shake_hands(deadline);
  co_return true;
}

Task<bool> Stream::connect_tls(const TlsContext& context, Clock::time_point deadline) {
  tls_.emplace(context, socket_.get(), TlsSession::Side::client);
  return shake_hands(deadline);
}

Task<bool> Stream::shake_hands(Clock::time_point deadline) {
  while (!is_aborted_) {
    const Step step = tls_->shake_hands();
    if (!step.awaits) co_return step.count > 0;
    co_await wait(*step.awaits, deadline - Clock::now());
  }
  co_return false;
}

Step Stream::receive(std::span<char> buffer) {
  if (!tls_) return step_of(::recv(socket_.get(), buffer.data(), buffer.size(), 0), Ready::to_read);
  const Step step = tls_->receive(buffer);
  if (step.count > 0 && counts_half_close_) watch_for_hangup();
  return step;
}

Step Stream::send(std::span<const std::string_view> parts) {
  if (tls_) return tls_->send(parts);
  std::vector<iovec> pieces;
  pieces.reserve(parts.size());
  for (const std::string_view part : parts) pieces.push_back({const_cast<char*>(part.data()), part.size()});
  const msghdr message{.msg_iov = pieces.data(), .msg_iovlen = pieces.size()};
  return step_of(::sendmsg(socket_.get(), &message, MSG_NOSIGNAL), Ready::to_write);
}

Task<size_t> Stream::read_some(std::span<char> buffer, Duration patience) {
  if (++calls_without_wait_ % kCallsPerTurn == 0) co_await yield();
  const auto began = Clock::now();  // A part of a TLS record wakes it, but is no progress.
  while (!reading_is_suspended_ && !is_aborted_) {
    const Step step = receive(buffer);
    is_broken_ |= step.is_broken;
    if (!step.awaits) co_return step.count;
    const Duration left = patience == kForever ? kForever : patience - (Clock::now() - began);
    co_await wait(*step.awaits, left);
  }
  co_return 0;
}

void Stream::suspend_reading(bool suspended) {
  reading_is_suspended_ = suspended;
  if (suspended) watch_.wake(Ready::to_read);
}

Task<bool> Stream::write(std::span<std::string_view> parts, Duration patience) {
  while (!std::ranges::all_of(parts, &std::string_view::empty)) {
    if (is_aborted_) co_return false;
    Step step = send(parts);
    if (step.awaits) {
      co_await wait(*step.awaits, patience);
    } else if (step.count == 0) {
      is_broken_ = true;
      co_return false;
    }
    for (std::string_view& part : parts) {
      const size_t sent = std::min(step.count, part.size());
      part.remove_prefix(sent);
      step.count -= sent;
    }
  }
  co_return true;
}

Task<> Stream::offer_descriptor(int fd) {
  std::array<std::string_view, 1> byte{"?"};
  int family = 0;
  socklen_t size = sizeof family;
  check(::getsockopt(socket_.get(), SOL_SOCKET, SO_DOMAIN, &family, &size), "identify a socket");
  if (family == AF_UNIX) co_return send_packet(socket_.get(), byte[0], std::span(&fd, 1));
  co_await write(byte);
}

// unix(7): ancillary data is a barrier. A reader that asks for none never gets the descriptor.
Task<> Stream::write_fence(char byte) {
  const Fd nothing(check(::eventfd(0, EFD_CLOEXEC), "make a descriptor"));
  const int fd = nothing.get();
  co_return send_packet(socket_.get(), {&byte, 1}, std::span(&fd, 1));
}

Task<> Stream::finish_writing(Duration patience) {
  while (tls_ && !is_aborted_ && tls_->finish_sending().awaits == Ready::to_write) {
    co_await wait(Ready::to_write, patience);
  }
  if (!is_aborted_) ::shutdown(socket_.get(), SHUT_WR);
}

bool Stream::has_hung_up() const {
  pollfd query{.fd = socket_.get()};
  return ::poll(&query, 1, 0) > 0;
}

bool Stream::is_quiet() const {
  pollfd query{.fd = socket_.get(), .events = POLLIN};
  return !is_broken_ && ::poll(&query, 1, 0) == 0;
}

void Stream::shut_down() {
  if (!is_aborted_) ::shutdown(socket_.get(), SHUT_RDWR);
}

void Stream::abort() {
  is_aborted_ = is_broken_ = true;
  reset_on_close(true);
  watch_.wake(Ready::to_read);
  watch_.wake(Ready::to_write);
}

void Stream::reset_on_close(bool resets) {
  const linger option{.l_onoff = resets ? 1 : 0, .l_linger = 0};
  ::setsockopt(socket_.get(), SOL_SOCKET, SO_LINGER, &option, sizeof option);
}

void Stream::on_hangup(std::function<void()> action, bool counts_half_close) {
  hangup_action_ = std::move(action);
  counts_half_close_ = counts_half_close;
  watch_for_hangup();
}

void Stream::watch_for_hangup() {
  if (!hangup_action_) return hangups_->forget(socket_.get());
  uint32_t endings = EPOLLHUP | EPOLLERR;
  uint32_t arrivals = 0;
  if (counts_half_close_) endings |= EPOLLRDHUP;
  // TLS has an end of its own, and a client may await the answer to that before it sends a FIN. So look
  // at what arrives, unless data is waiting to be read.
  if (counts_half_close_ && tls_) {
    const Step next = tls_->peek();
    if (next.awaits) {
      arrivals = EPOLLIN;
    } else {
      watch_.wake(Ready::to_read);  // The peek has emptied the socket, which a reader may be waiting on.
      if (next.count == 0) return std::exchange(hangup_action_, nullptr)();
    }
  }
  hangups_->watch(socket_.get(), endings | arrivals, [this, endings](uint32_t events) {
    if ((events & endings) == 0) return watch_for_hangup();
    if (hangup_action_) std::exchange(hangup_action_, nullptr)();
  });
}

}  // namespace dsec::async
