#include "agent/connection.h"

#include <unistd.h>

#include <cerrno>

namespace dsec::agent {

void Connection::close() {
  socket_.reset();
  outgoing_.clear();
}

bool Connection::fill(std::span<char> buffer) {
  while (is_open() && filled_ < buffer.size()) {
    const ssize_t count = ::read(fd(), &buffer[filled_], buffer.size() - filled_);
    if (count < 0 && errno == EAGAIN) return false;
    if (count <= 0) close();
    filled_ += count;
  }
  filled_ = 0;
  return is_open();
}

std::optional<wire::Frame> Connection::receive(size_t max_length) {
  if (!incoming_) {
    if (!fill(header_)) return std::nullopt;
    const wire::Header header = wire::decode_header(header_, max_length);
    incoming_ = {header.type, std::string(header.length, '\0')};
  }
  if (!fill(incoming_->payload)) return std::nullopt;
  return std::exchange(incoming_, std::nullopt);
}

void Connection::queue(wire::Type type, std::string_view payload) {
  if (!is_open()) return;
  const wire::HeaderBytes header = wire::encode_header(type, payload.size());
  outgoing_.append(header.data(), header.size()).append(payload);
}

void Connection::flush() {
  if (outgoing_.empty()) return;
  const ssize_t count = ::write(fd(), outgoing_.data(), outgoing_.size());
  if (count >= 0) {
    outgoing_.erase(0, count);
  } else if (errno != EAGAIN) {
    close();
  }
}

}  // namespace dsec::agent
