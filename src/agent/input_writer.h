#pragma once

#include <string>

#include "agent/connection.h"
#include "agent/process.h"

namespace dsec::agent {

// Carries one caller's bytes to a process's stdin, a frame at a time. What a writer of the same name
// has already given is skipped, so a caller that was cut off can send it all again.
class InputWriter {
 public:
  InputWriter(Process& process, wire::WriteInput request) : process_(process), request_(std::move(request)) {}

  bool wants_frame() const { return !has_last_frame_ && pending_.empty(); }
  bool is_done() const { return has_last_frame_ && pending_.empty(); }

  void watch(PollSet& polls) const;
  void advance(Connection& connection);

 private:
  void take(wire::Frame frame);
  void write_pending();

  Process& process_;
  wire::WriteInput request_;  // Its offset is that of `pending_`.
  std::string pending_;
  bool has_last_frame_ = false;
};

}  // namespace dsec::agent
