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

  Monitor(Fd socket, Listener listener) : socket_(std::move(socket)), listener_(std::move(listener)) {}

  int fd() const { return socket_.get(); }

  // Waits for the answer. Throws if QEMU refuses, or has ended.
  boost::json::value call(std::string_view command, const boost::json::object& arguments = {});

  void drain();  // Of events. Doesn't wait.

 private:
  bool read_more();  // False at the end.
  std::optional<boost::json::object> next_answer();

  Fd socket_;
  Listener listener_;
  std::string unread_;
  uint64_t calls_ = 0;
};

}  // namespace dsec::vm
