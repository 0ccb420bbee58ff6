#pragma once

#include <string>
#include <string_view>

#include "async/stream.h"

namespace dsec::async {

// Moves bytes from one stream to another. While few flow it holds neither a pipe nor a large buffer.
// The process must ignore SIGPIPE.
class Pump {
 public:
  Pump(Stream& from, Stream& to) : from_(from), to_(to) {}

  // Sends `first`, and then all up to the source's end. False if the destination went before that.
  Task<bool> run(std::string_view first);

 private:
  Task<bool> write(std::string_view bytes);
  Task<bool> copy_while_busy();
  Task<bool> splice_while_busy();
  Task<bool> empty(int pipe, size_t bytes);

  Stream& from_;
  Stream& to_;
};

}  // namespace dsec::async
