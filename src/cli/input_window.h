#pragma once

#include <cstdint>
#include <memory>

#include "cli/http.h"

namespace dsec::cli {

// Reads input that can't be read twice, and keeps the latest of it to send again: what was on its way
// when a connection broke is lost, and only the node knows how much that was. For one thread at a time.
class InputWindow {
 public:
  InputWindow(int fd, size_t capacity);

  uint64_t start() const { return start_; }  // Where in the whole input the kept bytes begin.
  uint64_t size() const { return end_ - start_; }
  bool has_ended() const { return has_ended_; }

  void send_kept(const Upload& upload) const;

  // Reads once, and sends that. The oldest bytes make room.
  void send_more(const Upload& upload);

  void forget() { start_ = end_; }  // The node has it all.

 private:
  int fd_;
  size_t capacity_;
  std::unique_ptr<char[]> ring_;
  uint64_t start_ = 0;
  uint64_t end_ = 0;
  bool has_ended_ = false;
};

}  // namespace dsec::cli
