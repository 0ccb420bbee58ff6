#include "agent/poll_set.h"

#include <algorithm>

#include "base/error.h"

namespace dsec::agent {

void PollSet::watch(int fd, short events) {
  if (fd >= 0) watched_.push_back({.fd = fd, .events = events});
}

void PollSet::wake_at(Clock::time_point when) {
  if (Clock::is_stopped() && when > Clock::now()) return;
  deadline_ = std::min(deadline_.value_or(when), when);
}

void PollSet::wait() {
  timespec timeout{};
  if (deadline_) {
    const std::chrono::nanoseconds left = std::max(*deadline_ - Clock::now(), Clock::duration::zero());
    timeout = {.tv_sec = left.count() / 1'000'000'000, .tv_nsec = left.count() % 1'000'000'000};
  }
  // The agent's end is the sandbox's, so a short lack of memory only costs a turn.
  if (::ppoll(watched_.data(), watched_.size(), deadline_ ? &timeout : nullptr, nullptr) < 0 &&
      errno != EINTR && errno != ENOMEM) {
    throw system_error("poll");
  }
  std::erase_if(watched_, [](const pollfd& one) { return one.revents == 0; });
  std::ranges::sort(watched_, {}, &pollfd::fd);
}

short PollSet::events(int fd) const {
  int all = 0;
  for (const pollfd& one : std::ranges::equal_range(watched_, fd, {}, &pollfd::fd)) all |= one.revents;
  return static_cast<short>(all);
}

}  // namespace dsec::agent
