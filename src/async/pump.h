#pragma once

#include <string>
#include <string_view>

#include "async/stream.h"
#include "async/turnstile.h"

namespace dsec::async {

// Moves bytes from one stream to another. While few flow it holds neither a pipe nor a large buffer.
// The process must ignore SIGPIPE.
class Pump {
 public:
  static constexpr size_t kMaxPipes = 256;  // For each thread. A stalled reader keeps one, so the rest copy.

  // Busy ones that share `turns` get no more of the loop than a few would. It takes at most `most` bytes.
  Pump(Stream& from, Stream& to, Turnstile* turns = nullptr, uint64_t most = UINT64_MAX)
      : from_(from), to_(to), turns_(turns), left_(most) {}

  // Sends `first`, and then all up to the source's end. False if the destination went before that.
  Task<bool> run(std::string_view first);
  bool has_taken_all() const { return left_ == 0; }

 private:
  size_t allowed(size_t bytes) const { return std::min<uint64_t>(bytes, left_); }
  Task<> give_way();
  Task<bool> write(std::string_view bytes);
  Task<bool> copy_while_busy(size_t step);
  Task<bool> splice_while_busy();
  Task<bool> empty(int pipe, size_t bytes);

  Stream& from_;
  Stream& to_;
  Turnstile* turns_;
  uint64_t left_;
};

}  // namespace dsec::async
