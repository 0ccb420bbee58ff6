#pragma once

#include <sys/socket.h>

#include <array>

#include "base/sockets.h"
#include "wire/messages.h"

// A keeper's last word to a caller, who may have gone.
namespace dsec::vm {

inline void reply(int call, wire::Type type, std::string_view payload = {}) {
  const std::string frame = wire::frame_bytes(type, payload);
  ::send(call, frame.data(), frame.size(), MSG_NOSIGNAL);
}

inline void refuse(int call, const Error& error) {
  reply(call, wire::Type::failure, wire::encode_failure(error));
}

inline void hand_over(int call, int fd) try {
  send_packet(call, wire::frame_bytes(wire::Type::done), std::array{fd});
} catch (const Error& error) {
  refuse(call, error);
}

}  // namespace dsec::vm
