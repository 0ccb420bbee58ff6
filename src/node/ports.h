#pragma once

#include <cstdint>

#include "node/call.h"

namespace dsec::node {

// A connected, non-blocking TCP socket on the sandbox's loopback. Throws Code::port_closed.
async::Task<Fd> connect_port(Call& call, uint16_t port);

// Such a socket stays open past its sandbox's end while it holds unread bytes, so its user looks this often.
inline constexpr auto kEndCheckInterval = std::chrono::seconds(1);
inline bool has_ended(Call& call) { return call.sandbox().record().end.has_value(); }

}  // namespace dsec::node
