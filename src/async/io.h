#pragma once

#include <span>
#include <string>
#include <string_view>

#include "async/task.h"

namespace dsec::async {

// Bytes that a caller supplies.
class Input {
 public:
  virtual ~Input() = default;

  // Returns 0 at the end. Throws if the bytes were cut off before that.
  virtual Task<size_t> read(std::span<char> buffer) = 0;

  // No more is wanted: the read in progress, and any later one, may throw at once.
  virtual void abandon() = 0;
};

// Where a caller wants bytes to go.
class Output {
 public:
  virtual ~Output() = default;
  virtual Task<> write(std::string_view bytes) = 0;
};

struct CollectedOutput : Output {
  Task<> write(std::string_view more) override {
    bytes.append(more);
    co_return;
  }
  std::string bytes;
};

}  // namespace dsec::async
