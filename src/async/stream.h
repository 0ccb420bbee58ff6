#pragma once

#include <span>
#include <string_view>

#include "async/watch.h"
#include "base/fd.h"

namespace dsec::async {

// A non-blocking stream socket. One task may read while another writes. Each wait for the peer that
// outlasts `patience` throws Code::deadline_exceeded.
class Stream {
 public:
  Stream(Loop& loop, Fd socket) : socket_(std::move(socket)), watch_(loop, socket_.get()) {}

  // Returns 0 when the peer has gone, and while reading is suspended.
  Task<size_t> read_some(std::span<char> buffer, Duration patience = kForever);
  void suspend_reading(bool suspended);

  // False when the peer has gone. It uses `parts` up.
  Task<bool> write(std::span<std::string_view> parts, Duration patience = kForever);

  // Ends all reads and writes, as if the peer had gone.
  void shut_down();

  void on_hangup(std::function<void()> action) { watch_.on_hangup(std::move(action)); }

 private:
  Task<> wait(Ready ready, Duration patience);

  Fd socket_;
  Watch watch_;
  bool reading_is_suspended_ = false;
  unsigned calls_without_wait_ = 0;
};

}  // namespace dsec::async
