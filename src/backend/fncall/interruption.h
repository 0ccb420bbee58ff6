#pragma once

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <vector>

#include "base/error.h"
#include "base/fd.h"

namespace dsec::backend {

// Lets another thread end a lane's waits. See Lane::interrupt().
class Interruption {
 public:
  void request(bool for_good) {
    if (for_good) is_for_good_ = true;
    ::eventfd_write(event_.get(), 1);
  }

  void forget() {
    eventfd_t count = 0;
    ::eventfd_read(event_.get(), &count);
    if (is_for_good_) throw interrupted();
  }

  // As poll(2) for reading, which passes over negative descriptors. Gives whether each is ready.
  std::vector<bool> wait(std::initializer_list<int> fds, std::chrono::duration<double> patience) const {
    std::vector<pollfd> watched;
    watched.reserve(fds.size() + 1);
    for (const int fd : fds) watched.push_back({.fd = fd, .events = POLLIN});
    watched.push_back({.fd = event_.get(), .events = POLLIN});
    const auto milliseconds = std::chrono::ceil<std::chrono::milliseconds>(patience).count();
    check(TEMP_FAILURE_RETRY(::poll(watched.data(), watched.size(), std::max<int>(milliseconds, 0))), "poll");
    if (watched.back().revents != 0) throw interrupted();
    std::vector<bool> are_ready(fds.size());
    for (size_t index = 0; index < fds.size(); ++index) are_ready[index] = watched[index].revents != 0;
    return are_ready;
  }

 private:
  static Error interrupted() { return {Code::unavailable, "the call was given up"}; }

  Fd event_{check(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "make an event")};
  std::atomic<bool> is_for_good_ = false;
};

}  // namespace dsec::backend
