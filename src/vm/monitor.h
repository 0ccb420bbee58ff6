#pragma once

#include <boost/json/value.hpp>
#include <chrono>
#include <functional>
#include <string>

#include "base/fd.h"
#include "vm/console.h"

namespace dsec::vm {

// QEMU's control channel, QMP.
class Monitor {
 public:
  using Listener = std::function<void(std::string_view event, const boost::json::object& data)>;
  static constexpr std::chrono::seconds kPatience{300};  // It may have little CPU, or much memory to read.

  // QEMU stands still while the firmware's console is full, so each wait drains that.
  Monitor(Fd socket, Console& console, Listener listener)
      : socket_(std::move(socket)), console_(console), listener_(std::move(listener)) {}

  int fd() const { return socket_.get(); }

  // Waits for the answer. Throws if QEMU refuses, or has ended.
  boost::json::value call(std::string_view command, const boost::json::object& arguments = {},
                          int fd_to_pass = -1);

  bool drain();  // Of events. Doesn't wait. False if QEMU has ended.

 private:
  bool await_more();  // False when the patience has run out.
  bool read_more();   // False at the end.
  std::optional<boost::json::object> next_answer();

  Fd socket_;
  Console& console_;
  Listener listener_;
  std::string unread_;
  uint64_t calls_ = 0;
};

}  // namespace dsec::vm
