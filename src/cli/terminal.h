#pragma once

#include <termios.h>

#include <boost/json/object.hpp>

// The user's terminal.
namespace dsec::cli {

// The API's `rows` and `columns`, of the first standard stream that has a size. Empty if none has.
boost::json::object window_size();

// The modes of stdin, which must be a terminal, as they were when this was made.
class TerminalModes {
 public:
  TerminalModes();

  void make_raw() const;          // Every key then goes to the sandbox, Ctrl-C too.
  void take_single_keys() const;  // With no echo. Ctrl-C is still a signal.
  void restore() const;

 private:
  termios saved_{};
};

}  // namespace dsec::cli
