#include "async/stream.h"

#include <sys/socket.h>

#include <algorithm>
#include <vector>

#include "async/event.h"
#include "base/error.h"

namespace dsec::async {
namespace {

// A transfer that never has to wait must not keep the loop to itself.
constexpr unsigned kCallsPerTurn = 8;

bool peer_has_gone() { return errno == EPIPE || errno == ECONNRESET; }

ssize_t send_parts(int socket, std::span<std::string_view> parts) {
  std::vector<iovec> pieces;
  pieces.reserve(parts.size());
  for (const std::string_view part : parts) pieces.push_back({const_cast<char*>(part.data()), part.size()});
  const msghdr message{.msg_iov = pieces.data(), .msg_iovlen = pieces.size()};
  return ::sendmsg(socket, &message, MSG_NOSIGNAL);
}

}  // namespace

Task<> Stream::wait(Ready ready, Duration patience) {
  calls_without_wait_ = 0;
  const bool in_time = co_await watch_.wait(ready, patience);
  if (!in_time) throw Error(Code::deadline_exceeded, "the other side of the connection stalled");
}

Task<size_t> Stream::read_some(std::span<char> buffer, Duration patience) {
  if (++calls_without_wait_ % kCallsPerTurn == 0) co_await yield();
  while (!reading_is_suspended_) {
    const ssize_t count = ::recv(socket_.get(), buffer.data(), buffer.size(), 0);
    if (count >= 0) co_return count;
    if (peer_has_gone()) break;
    if (errno != EAGAIN) throw system_error("receive");
    co_await wait(Ready::to_read, patience);
  }
  co_return 0;
}

void Stream::suspend_reading(bool suspended) {
  reading_is_suspended_ = suspended;
  if (suspended) watch_.wake(Ready::to_read);
}

Task<bool> Stream::write(std::span<std::string_view> parts, Duration patience) {
  while (!std::ranges::all_of(parts, &std::string_view::empty)) {
    ssize_t count = send_parts(socket_.get(), parts);
    if (count < 0) {
      if (peer_has_gone()) co_return false;
      if (errno != EAGAIN) throw system_error("send");
      co_await wait(Ready::to_write, patience);
      continue;
    }
    for (std::string_view& part : parts) {
      const size_t sent = std::min<size_t>(count, part.size());
      part.remove_prefix(sent);
      count -= static_cast<ssize_t>(sent);
    }
  }
  co_return true;
}

void Stream::shut_down() { ::shutdown(socket_.get(), SHUT_RDWR); }

}  // namespace dsec::async
