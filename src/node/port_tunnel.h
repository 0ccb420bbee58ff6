#pragma once

#include <string_view>

#include "async/stream.h"
#include "node/call.h"

namespace dsec::node {

// Joins a client to a socket from connect_port(), beginning with `first` from the client. Each direction
// ends on its own. A reset of either side, the sandbox's end or a cancellation resets both.
async::Task<> run_tunnel(Call& call, async::Stream& client, Fd inside, std::string_view first);

// The same, unless the client takes the socket itself. Its bytes then pass no relay of ours.
async::Task<> offer_tunnel(Call& call, async::Stream& client, Fd inside);

}  // namespace dsec::node
