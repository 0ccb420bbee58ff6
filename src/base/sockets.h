#pragma once

#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/fd.h"

// Unix sockets. Failures throw system_error.
namespace dsec {

// A non-blocking stream socket, bound at `path` and not yet listening.
Fd bind_unix(const std::string& path);

// Non-blocking. On failure the result is empty and errno is set: EAGAIN when the backlog is full.
Fd try_connect_unix(const std::string& path);

// Two ends that keep the bounds of messages.
std::pair<Fd, Fd> make_packet_pair();

std::pair<Fd, Fd> make_stream_pair();

struct Packet {
  std::string bytes;  // Empty when the peer has gone.
  std::vector<Fd> fds;
};

inline constexpr size_t kMaxPacketBytes = 4096;

// A packet holds up to 16 descriptors.
void send_packet(int socket, std::string_view bytes, std::span<const int> fds = {},
                 size_t most_bytes = kMaxPacketBytes);
Packet receive_packet(int socket, size_t most_bytes = kMaxPacketBytes);

}  // namespace dsec
