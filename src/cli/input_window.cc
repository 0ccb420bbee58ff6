#include "cli/input_window.h"

#include <unistd.h>

#include "base/units.h"

namespace dsec::cli {
namespace {

constexpr size_t kLargestRead = 256 * kKiB;

}  // namespace

// The ring takes memory only as it is written.
InputWindow::InputWindow(int fd, size_t capacity)
    : fd_(fd), capacity_(capacity), ring_(std::make_unique_for_overwrite<char[]>(capacity)) {}

void InputWindow::send_kept(const Upload& upload) const {
  const size_t at = start_ % capacity_;
  const size_t before_wrap = std::min<uint64_t>(size(), capacity_ - at);
  upload.write({&ring_[at], before_wrap});
  upload.write({ring_.get(), size() - before_wrap});
}

void InputWindow::send_more(const Upload& upload) {
  upload.await(fd_);
  const size_t at = end_ % capacity_;
  const ssize_t count = ::read(fd_, &ring_[at], std::min(kLargestRead, capacity_ - at));
  if (count < 0 && (errno == EAGAIN || errno == EINTR)) return;
  if (count < 0) throw file_error("read stdin");
  has_ended_ = count == 0;
  end_ += count;
  if (size() > capacity_) start_ = end_ - capacity_;
  upload.write({&ring_[at], static_cast<size_t>(count)});
}

}  // namespace dsec::cli
