#pragma once

#include <boost/json/value.hpp>
#include <chrono>
#include <functional>
#include <string>

#include "base/fd.h"

namespace dsec::vm {

// QEMU's control channel, QMP.
class Monitor {
 public:
  using Listener = std::function<void(std::string_view event, const boost::json::object& data)>;
  static constexpr std::chrono::seconds kPatience{300};  // It may have little CPU, or much memory to read.

  Monitor(Fd socket, Listener listener) : socket_(std::move(socket)), listener_(std::move(listener)) {}

  int fd() const { return socket_.get(); }

  // Waits for the answer. Throws if QEMU refuses, or has ended.
  boost::json::value call(std::string_view command, const boost::json::object& arguments = {},
                          int fd_to_pass = -1);

  bool drain();  // Of events. Doesn't wait. False if QEMU has ended.

 private:
  bool read_more();  // False at the end.
  std::optional<boost::json::object> next_answer();

  Fd socket_;
  Listener listener_;
  std::string unread_;
  uint64_t calls_ = 0;
};

}  // namespace dsec::vm
