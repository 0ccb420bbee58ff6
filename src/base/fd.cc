#include "base/fd.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>

#include "base/error.h"

namespace dsec {

void Fd::reset(int fd) {
  if (fd_ >= 0) {
    const int saved = errno;
    ::close(fd_);
    errno = saved;
  }
  fd_ = fd;
}

Fd open_at(int dir, const std::string& path, int flags, mode_t mode) {
  Fd fd(::openat(dir, path.c_str(), flags | O_CLOEXEC, mode));
  if (!fd) throw system_error("open " + path);
  return fd;
}

Fd duplicate(int fd) { return Fd(check(::fcntl(fd, F_DUPFD_CLOEXEC, 0), "duplicate a descriptor")); }

Pipe make_pipe() {
  std::array<int, 2> ends{};
  check(::pipe2(ends.data(), O_CLOEXEC), "make a pipe");
  return {Fd(ends[0]), Fd(ends[1])};
}

void set_nonblocking(int fd, bool on) {
  const int flags = check(::fcntl(fd, F_GETFL), "read a descriptor's flags");
  check(::fcntl(fd, F_SETFL, on ? flags | O_NONBLOCK : flags & ~O_NONBLOCK), "set a descriptor's flags");
}

Fd try_open_resolving(int dir, const std::string& path, int flags, uint64_t resolve, mode_t mode) {
  open_how how{.flags = static_cast<uint64_t>(flags | O_CLOEXEC),
               .mode = (flags & O_CREAT) != 0 ? mode : 0,
               .resolve = resolve};
  // A scoped lookup of ".." gives EAGAIN when any rename or mount on the host raced with it.
  constexpr int kAttempts = 128;
  for (int attempt = 1;; ++attempt) {
    Fd fd(static_cast<int>(::syscall(SYS_openat2, dir, path.c_str(), &how, sizeof how)));
    if (fd || errno != EAGAIN || attempt == kAttempts) return fd;
  }
}

std::string path_of_fd(int fd) { return "/proc/self/fd/" + std::to_string(fd); }

size_t read_some(int fd, std::span<char> buffer) {
  return check(TEMP_FAILURE_RETRY(::read(fd, buffer.data(), buffer.size())), "read");
}

size_t read_full(int fd, std::span<char> buffer) {
  size_t filled = 0;
  while (filled < buffer.size()) {
    const size_t count = read_some(fd, buffer.subspan(filled));
    if (count == 0) break;
    filled += count;
  }
  return filled;
}

size_t read_full_at(int fd, std::span<char> buffer, uint64_t offset) {
  size_t done = 0;
  for (size_t count = 1; count > 0 && done < buffer.size(); done += count) {
    count =
        check(TEMP_FAILURE_RETRY(::pread(fd, &buffer[done], buffer.size() - done, offset + done)), "read");
  }
  return done;
}

void write_all(int fd, std::string_view data) {
  while (!data.empty()) {
    data.remove_prefix(check(TEMP_FAILURE_RETRY(::write(fd, data.data(), data.size())), "write"));
  }
}

}  // namespace dsec
