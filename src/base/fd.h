#pragma once

#include <sys/types.h>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace dsec {

// Owns a file descriptor.
class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(other.release()) {}
  Fd& operator=(Fd&& other) noexcept {
    reset(other.release());
    return *this;
  }
  ~Fd() { reset(); }

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }
  int release() { return std::exchange(fd_, -1); }
  void reset(int fd = -1);  // Keeps errno.

 private:
  int fd_ = -1;
};

struct Pipe {
  Fd read;
  Fd write;
};

// Every descriptor made here is close-on-exec. Failures throw system_error.
Fd open_at(int dir, const std::string& path, int flags, mode_t mode = 0);
Fd duplicate(int fd);
Pipe make_pipe();
void set_nonblocking(int fd, bool on);

// openat2 with RESOLVE_* flags. On failure the result is empty and errno is set.
Fd try_open_resolving(int dir, const std::string& path, int flags, uint64_t resolve, mode_t mode = 0);

// A path that names what `fd` is open on, for calls that take no descriptor.
std::string path_of_fd(int fd);

// For blocking descriptors. read_some returns 0 at the end; read_full stops short only there.
size_t read_some(int fd, std::span<char> buffer);
size_t read_full(int fd, std::span<char> buffer);
size_t read_full_at(int fd, std::span<char> buffer, uint64_t offset);
void write_all(int fd, std::string_view data);

}  // namespace dsec
