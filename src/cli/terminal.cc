#include "cli/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <boost/json/value.hpp>

#include "base/error.h"

namespace dsec::cli {

boost::json::object window_size() {
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    winsize size{};
    if (::ioctl(fd, TIOCGWINSZ, &size) < 0 || size.ws_row == 0 || size.ws_col == 0) continue;
    return {{"rows", size.ws_row}, {"columns", size.ws_col}};
  }
  return {};
}

TerminalModes::TerminalModes() { check(::tcgetattr(STDIN_FILENO, &saved_), "read the terminal's modes"); }

void TerminalModes::make_raw() const {
  termios raw = saved_;
  ::cfmakeraw(&raw);
  check(::tcsetattr(STDIN_FILENO, TCSANOW, &raw), "make the terminal raw");
}

// This fails only once the terminal has gone.
void TerminalModes::take_single_keys() const {
  termios modes = saved_;
  modes.c_lflag &= ~static_cast<tcflag_t>(ICANON | ECHO);
  modes.c_cc[VMIN] = 1;
  modes.c_cc[VTIME] = 0;
  ::tcsetattr(STDIN_FILENO, TCSANOW, &modes);
}

void TerminalModes::restore() const { ::tcsetattr(STDIN_FILENO, TCSANOW, &saved_); }

}  // namespace dsec::cli
