#pragma once

#include <string>
#include <string_view>

#include "async/stream.h"

namespace dsec::async {

// Moves bytes from one stream to another. While few flow it holds neither a pipe nor a large buffer.
// The process must ignore SIGPIPE.
class Pump {
 public:
  // It takes no more than `most` bytes from the source.
  Pump(Stream& from, Stream& to, uint64_t most = UINT64_MAX) : from_(from), to_(to), left_(most) {}

  // Sends `first`, and then all up to the source's end. False if the destination went before that.
  Task<bool> run(std::string_view first);
  bool has_taken_all() const { return left_ == 0; }

 private:
  size_t allowed(size_t bytes) const { return std::min<uint64_t>(bytes, left_); }
  Task<bool> write(std::string_view bytes);
  Task<bool> copy_while_busy();
  Task<bool> splice_while_busy();
  Task<bool> empty(int pipe, size_t bytes);

  Stream& from_;
  Stream& to_;
  uint64_t left_;
};

}  // namespace dsec::async
