#pragma once

#include <sys/socket.h>

#include "wire/messages.h"

namespace dsec::spawner {

// Of the exception that is being handled. The reader may have gone, and then there is nobody to tell.
inline void report_failure(int socket) {
  const std::string frame = wire::frame_bytes(wire::Type::failure, wire::encode_failure(current_error()));
  ::send(socket, frame.data(), frame.size(), MSG_NOSIGNAL);
}

}  // namespace dsec::spawner
