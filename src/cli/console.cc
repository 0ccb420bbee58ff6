#include "cli/console.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include <cstdio>
#include <utility>

#include "base/fd.h"
#include "base/text.h"
#include "cli/format.h"

namespace dsec::cli {
namespace {

constexpr std::chrono::milliseconds kRedrawInterval(200);
constexpr const char* kClearLine = "\r\x1b[K";

// Not write_all: a stream is shared with other programs, and any of them may make it non-blocking.
void write_stream(int fd, std::string_view data) {
  while (!data.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(::write(fd, data.data(), data.size()));
    if (count >= 0) {
      data.remove_prefix(count);
    } else if (errno == EAGAIN) {
      pollfd wait{.fd = fd, .events = POLLOUT};
      ::poll(&wait, 1, -1);
    } else if (errno == EPIPE) {
      throw OutputClosed();
    } else {
      throw file_error("write the output");
    }
  }
}

}  // namespace

void fill_standard_streams() {
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (::fcntl(fd, F_GETFD) < 0) check(::open("/dev/null", O_RDWR), "open /dev/null");
  }
}

void print(std::string_view data) { write_stream(STDOUT_FILENO, data); }

void print_to_stderr(std::string_view data) { write_stream(STDERR_FILENO, data); }

void report(std::string_view message) {
  termios modes{};
  const bool is_raw = ::tcgetattr(STDERR_FILENO, &modes) == 0 && (modes.c_oflag & OPOST) == 0;
  const std::string line = "dsec: " + printable(message);
  std::fputs((is_raw ? "\r\n" + line + "\r\n" : line + "\n").c_str(), stderr);
}

// One of a VM goes on with its console's lines.
void report(const Error& error) {
  const std::string_view text = error.what();
  const size_t end = std::min(text.find("\n  "), text.size());
  report(fmt::format("{} [{}]", text.substr(0, end), name_of(error.code())));
  for (const std::string_view line : split(text.substr(end), '\n')) {
    if (!line.empty()) report(line);
  }
}

StatusLine::StatusLine() : on_terminal_(::isatty(STDERR_FILENO) == 1) {}

void StatusLine::show(std::string_view text) {
  if (!on_terminal_) return;
  winsize size{};
  ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
  const size_t width = size.ws_col > 0 ? size.ws_col : 80;
  std::fputs((kClearLine + printable(text).substr(0, width - 1)).c_str(), stderr);
  is_shown_ = true;
}

void StatusLine::clear() {
  if (std::exchange(is_shown_, false)) std::fputs(kClearLine, stderr);
}

Progress::Progress(std::string verb, uint64_t total) : verb_(std::move(verb)), total_(total) {}

void Progress::add(uint64_t bytes) {
  done_ += bytes;
  const Clock::time_point now = Clock::now();
  if (now - last_drawn_ < kRedrawInterval) return;
  last_drawn_ = now;
  const double rate = static_cast<double>(done_) / std::chrono::duration<double>(now - start_).count();
  status_.show(fmt::format("{} {}{}, {}/s", verb_, format_bytes(done_),
                           total_ > 0 ? " of " + format_bytes(total_) : "",
                           format_bytes(static_cast<uint64_t>(rate))));
}

}  // namespace dsec::cli
