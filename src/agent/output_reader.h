#pragma once

#include <memory>

#include "agent/connection.h"
#include "agent/process.h"

namespace dsec::agent {

// Sends one caller a process's output, as fast as the connection takes it.
class OutputReader {
 public:
  // It begins at the nearest offsets that are kept.
  OutputReader(Process& process, const wire::ReadOutput& request);
  OutputReader(const OutputReader&) = delete;
  OutputReader& operator=(const OutputReader&) = delete;
  ~OutputReader();  // Unless it has left, the process waits for it to come back.

  wire::Offsets offsets() const { return {cursor_->next[0], cursor_->next[1]}; }
  bool has_more() const { return cursor_->next != goal(); }
  bool is_done() const { return !has_more() && (present_ || process_.has_ended()); }
  bool has_read_all() const { return process_.has_ended() && cursor_->next == ends(); }

  // Throws once another reader has taken its place.
  void send_some(Connection& connection);
  void leave();

 private:
  Places ends() const { return {process_.log(0).end(), process_.log(1).end()}; }
  Places goal() const { return present_.value_or(ends()); }

  Process& process_;
  std::shared_ptr<Cursor> cursor_;
  std::optional<Places> present_;  // Where it stops, if it doesn't follow.
  Clock::duration patience_;
};

}  // namespace dsec::agent
