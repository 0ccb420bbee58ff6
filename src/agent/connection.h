#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/fd.h"
#include "wire/frame.h"

namespace dsec::agent {

// One call's socket. It never blocks, and never reads past the frame in hand, so that a file worker
// can take the socket over.
class Connection {
 public:
  explicit Connection(Fd socket) : socket_(std::move(socket)) {}

  int fd() const { return socket_.get(); }
  bool is_open() const { return static_cast<bool>(socket_); }
  void close();

  // A frame, once all of it has come. The connection closes if the node has gone.
  std::optional<wire::Frame> receive(size_t max_length);

  void queue(wire::Type type, std::string_view payload = {});
  void flush();
  bool has_queued() const { return !outgoing_.empty(); }
  bool is_full() const { return outgoing_.size() >= wire::kMaxPayloadBytes; }

 private:
  bool fill(std::span<char> buffer);

  Fd socket_;
  wire::HeaderBytes header_{};
  std::optional<wire::Frame> incoming_;
  size_t filled_ = 0;  // Of the header, then of the payload.
  std::string outgoing_;
};

}  // namespace dsec::agent
