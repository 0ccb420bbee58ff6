#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "async/tls.h"
#include "async/watch.h"
#include "base/fd.h"

namespace dsec::async {

// A non-blocking stream socket. One task may read while another writes. Each wait for the peer that
// outlasts `patience` throws Code::deadline_exceeded.
class Stream {
 public:
  Stream(Loop& loop, Fd socket);
  ~Stream();

  // As the server. False, with nothing read, if the peer begins with anything else than TLS. After a
  // handshake that fails the peer counts as gone.
  Task<bool> accept_tls(const TlsContext& context, Clock::time_point deadline);

  // As the client, on a socket that may still be connecting. After a failure the peer counts as gone.
  Task<bool> connect_tls(const TlsContext& context, Clock::time_point deadline);
  const char* tls_objection() const { return tls_ ? tls_->objection() : nullptr; }

  // Returns 0 when the peer has gone, and while reading is suspended.
  Task<size_t> read_some(std::span<char> buffer, Duration patience = kForever);
  void suspend_reading(bool suspended);

  // False when the peer has gone. It uses `parts` up.
  Task<bool> write(std::span<std::string_view> parts, Duration patience = kForever);

  // One byte, to which only a Unix socket attaches `fd`. Nothing much may be waiting to be
  // sent.
  Task<> offer_descriptor(int fd);

  // One byte, after which the peer's read returns, whatever else has arrived. For a Unix socket.
  Task<> write_fence(char byte);

  // Tells the peer that no more will come. Reading goes on.
  Task<> finish_writing(Duration patience = kForever);

  // Whether the peer's going was no orderly end: a reset, a time-out or a failed write.
  bool is_broken() const { return is_broken_; }

  // Whether both directions are closed by now.
  bool has_hung_up() const;
  bool is_quiet() const;  // It is open, and nothing waits to be read.

  // Ends all reads and writes, as if the peer had gone.
  void shut_down();

  // The same, but a TCP peer is told by a reset when this object goes.
  void abort();

  // Whether to reset the connection when this object goes, or the process dies.
  void reset_on_close(bool resets);

  // Calls `action` once the peer has closed both directions or, if that counts, its own. It replaces the
  // last action, and may be null.
  void on_hangup(std::function<void()> action, bool counts_half_close = false);

 private:
  friend class Pump;

  Task<> wait(Ready ready, Duration patience);
  Task<bool> shake_hands(Clock::time_point deadline);
  Step receive(std::span<char> buffer);
  Step send(std::span<const std::string_view> parts);
  void watch_for_hangup();

  Fd socket_;
  Watch watch_;
  std::shared_ptr<Hangups> hangups_;
  std::optional<TlsSession> tls_;
  std::function<void()> hangup_action_;
  bool counts_half_close_ = false;
  bool reading_is_suspended_ = false;
  bool is_broken_ = false;
  bool is_aborted_ = false;
  unsigned calls_without_wait_ = 0;
};

}  // namespace dsec::async
