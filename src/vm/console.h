#pragma once

#include <chrono>
#include <string>

#include "base/fd.h"

namespace dsec::vm {

// The end of what the guest has written to its serial port, and QEMU to its stderr.
class Console {
 public:
  Console();

  int fd() const { return ours_.get(); }
  int qemus_end() const { return theirs_.get(); }
  void drain();
  std::string_view bytes() const;

 private:
  Fd ours_;
  Fd theirs_;
  std::string bytes_;
  std::chrono::steady_clock::time_point drained_at_;
};

// For a message: printable ASCII alone, and the lines that tell of a panic even if they are further back.
std::string last_lines(std::string_view console);

}  // namespace dsec::vm
