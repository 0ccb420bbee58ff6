#pragma once

#include <cstdint>

#include "node/call.h"

namespace dsec::node {

// A connected, non-blocking TCP socket on the sandbox's loopback. Throws Code::port_closed.
async::Task<Fd> connect_port(Call& call, uint16_t port);

}  // namespace dsec::node
