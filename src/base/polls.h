#pragma once

#include <poll.h>

#include <chrono>
#include <optional>
#include <vector>

namespace dsec {

// The descriptors that one turn of a single-threaded loop waits for.
class Polls {
 public:
  void watch(int fd, short events);  // A negative descriptor is ignored.
  void wait(std::optional<std::chrono::nanoseconds> longest);
  short events(int fd) const;

 private:
  std::vector<pollfd> watched_;
};

}  // namespace dsec
