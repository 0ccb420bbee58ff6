#include "base/polls.h"

#include <algorithm>

#include "base/error.h"

namespace dsec {

void Polls::watch(int fd, short events) {
  if (fd >= 0) watched_.push_back({.fd = fd, .events = events});
}

void Polls::wait(std::optional<std::chrono::nanoseconds> longest) {
  const int64_t left = std::max<int64_t>(longest ? longest->count() : 0, 0);
  const timespec timeout{.tv_sec = left / 1'000'000'000, .tv_nsec = left % 1'000'000'000};
  // The loop's end is a sandbox's, so a short lack of memory only costs a turn.
  if (::ppoll(watched_.data(), watched_.size(), longest ? &timeout : nullptr, nullptr) < 0 &&
      errno != EINTR && errno != ENOMEM) {
    throw system_error("poll");
  }
  std::erase_if(watched_, [](const pollfd& one) { return one.revents == 0; });
  std::ranges::sort(watched_, {}, &pollfd::fd);
}

short Polls::events(int fd) const {
  int all = 0;
  for (const pollfd& one : std::ranges::equal_range(watched_, fd, {}, &pollfd::fd)) all |= one.revents;
  return static_cast<short>(all);
}

}  // namespace dsec
