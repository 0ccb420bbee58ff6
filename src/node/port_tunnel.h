#pragma once

#include <string_view>

#include "async/stream.h"
#include "node/call.h"

namespace dsec::node {

// What the client sees when the server resets. If that is an orderly end, a reset is never the server's
// doing.
enum class InnerReset { passes, becomes_end };

// Joins a client to a socket from connect_port(), beginning with `first` from the client. Each direction
// ends on its own. A reset of either side, the sandbox's end or a cancellation resets both.
async::Task<> run_tunnel(Call& call, async::Stream& client, Fd inside, InnerReset reset,
                         std::string_view first);

// The same, unless the client takes the socket itself. Its bytes then pass no relay of ours. If the call
// `may_be_ended`, the node keeps a copy of the socket to end it by.
async::Task<> offer_tunnel(Call& call, async::Stream& client, Fd inside, InnerReset reset, bool may_be_ended);

}  // namespace dsec::node
