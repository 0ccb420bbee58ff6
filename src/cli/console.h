#pragma once

#include <chrono>
#include <cstdint>
#include <exception>
#include <string>
#include <string_view>

#include "base/error.h"

// The program's standard streams.
namespace dsec::cli {

// dsec could not do what was asked. Docker uses the same number.
inline constexpr int kExitFailure = 125;

// Nobody reads the output any more, as after `| head`. The program tidies up and ends in silence.
struct OutputClosed : std::exception {};

// Opens /dev/null for each stream that is closed, or a socket would get its number.
void fill_standard_streams();

// Unbuffered. Both throw OutputClosed.
void print(std::string_view data);
void print_to_stderr(std::string_view data);

// One line on stderr. These never throw.
void report(std::string_view message);
void report(const Error& error);

// A line on stderr that is written over, if that is a terminal. It is cut to the terminal's width.
class StatusLine {
 public:
  StatusLine();
  StatusLine(const StatusLine&) = delete;
  StatusLine& operator=(const StatusLine&) = delete;
  ~StatusLine() { clear(); }

  void show(std::string_view text);
  void clear();

 private:
  bool on_terminal_;
  bool is_shown_ = false;
};

// A count of bytes on stderr, if that is a terminal and the work takes long enough to wonder.
class Progress {
 public:
  explicit Progress(std::string verb, uint64_t total = 0);

  void add(uint64_t bytes);

 private:
  using Clock = std::chrono::steady_clock;

  std::string verb_;
  uint64_t total_;
  uint64_t done_ = 0;
  StatusLine status_;
  Clock::time_point start_ = Clock::now();
  Clock::time_point last_drawn_ = start_;
};

}  // namespace dsec::cli
