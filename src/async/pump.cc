#include "async/pump.h"

#include <fcntl.h>
#include <sys/socket.h>

#include <array>

#include "async/event.h"
#include "base/error.h"
#include "base/units.h"

namespace dsec::async {
namespace {

constexpr size_t kQuietBytes = 8 * kKiB;
constexpr size_t kCopyBytes = 256 * kKiB;
constexpr size_t kSmallCopyBytes = 32 * kKiB;
constexpr size_t kPipeBytes = kMiB;
constexpr auto kBusyPause = std::chrono::milliseconds(200);

thread_local size_t pipes = 0;

struct CountedPipe : Pipe {
  CountedPipe() : Pipe(make_pipe()) { ++pipes; }
  CountedPipe(const CountedPipe&) = delete;
  CountedPipe& operator=(const CountedPipe&) = delete;
  ~CountedPipe() { --pipes; }
};

// TCP sizes its own buffer. A Unix socket's would take a fifth of a pipe at a time.
void widen_if_local(int socket) {
  int domain = 0;
  socklen_t size = sizeof domain;
  if (::getsockopt(socket, SOL_SOCKET, SO_DOMAIN, &domain, &size) < 0 || domain != AF_UNIX) return;
  const int bytes = kPipeBytes;
  ::setsockopt(socket, SOL_SOCKET, SO_SNDBUFFORCE, &bytes, sizeof bytes);
}

}  // namespace

Task<bool> Pump::run(std::string_view first) {
  std::string buffer(kQuietBytes, '\0');
  bool is_taken = co_await write(first);
  while (is_taken && left_ > 0) {
    const size_t count = co_await from_.read_some({buffer.data(), allowed(buffer.size())});
    if (count == 0) break;
    left_ -= count;
    is_taken = co_await write({buffer.data(), count});
    if (!is_taken || count < buffer.size() || left_ == 0) continue;
    Task<bool> burst = from_.tls_ || to_.tls_ ? copy_while_busy(kCopyBytes)
                       : pipes < kMaxPipes    ? splice_while_busy()
                                              : copy_while_busy(kSmallCopyBytes);
    is_taken = co_await std::move(burst);
  }
  co_return is_taken;
}

Task<bool> Pump::write(std::string_view bytes) {
  std::array<std::string_view, 1> parts{bytes};
  co_return co_await to_.write(parts);
}

Task<> Pump::give_way() { return turns_ == nullptr ? yield() : turns_->yield(); }

Task<bool> Pump::copy_while_busy(size_t step) {
  std::string buffer(step, '\0');
  for (bool is_taken = true; is_taken;) {
    size_t count = 0;
    try {
      if (left_ > 0) count = co_await from_.read_some({buffer.data(), allowed(buffer.size())}, kBusyPause);
    } catch (const Error& error) {
      if (error.code() != Code::deadline_exceeded) throw;
    }
    if (count == 0) co_return true;
    left_ -= count;
    is_taken = co_await write({buffer.data(), count});
    if (turns_ != nullptr) co_await give_way();
  }
  co_return false;
}

// splice() stands still at TCP's urgent data, and may call it the end. So whenever it gives nothing
// although it should, an ordinary read decides.
Task<bool> Pump::splice_while_busy() {
  const CountedPipe pipe;
  ::fcntl(pipe.write.get(), F_SETPIPE_SZ, kPipeBytes);  // If it is refused, the steps are only smaller.
  widen_if_local(to_.socket_.get());
  for (bool has_waited = false; left_ > 0 && !from_.is_aborted_ && !from_.reading_is_suspended_;) {
    const ssize_t count = ::splice(from_.socket_.get(), nullptr, pipe.write.get(), nullptr,
                                   allowed(kPipeBytes), SPLICE_F_NONBLOCK);
    if (count > 0) {
      has_waited = false;
      left_ -= count;
      const bool is_taken = co_await empty(pipe.read.get(), count);
      if (!is_taken) co_return false;
      co_await give_way();
      continue;
    }
    if (count < 0 && errno != EAGAIN) from_.is_broken_ = true;
    if (count == 0 || from_.is_broken_ || std::exchange(has_waited, true)) break;
    co_await from_.watch_.wait(Ready::to_read, kBusyPause);
  }
  co_return true;
}

Task<bool> Pump::empty(int pipe, size_t bytes) {
  while (bytes > 0 && !to_.is_aborted_) {
    const ssize_t count = ::splice(pipe, nullptr, to_.socket_.get(), nullptr, bytes, SPLICE_F_NONBLOCK);
    if (count > 0) {
      bytes -= count;
    } else if (count < 0 && errno == EAGAIN) {
      co_await to_.wait(Ready::to_write, kForever);
    } else {
      to_.is_broken_ = true;
      break;
    }
  }
  co_return bytes == 0;
}

}  // namespace dsec::async
