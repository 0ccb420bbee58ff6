#pragma once

#include "base/sockets.h"
#include "wire/frame.h"

namespace dsec::wire {

// The next packet, which must be a frame of that type. It leaves the payload in `bytes`. A `failure` is
// thrown.
Packet receive_frame(int socket, Type type);

}  // namespace dsec::wire
