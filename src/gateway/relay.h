#pragma once

#include "gateway/visit.h"

namespace dsec::gateway {

// Passes the call on to a node, and its response back, each as it comes: streams and tunnels too. If the node
// refuses a call that can be made again, it gives the refusal, and has sent the client nothing. Throws
// cluster::LinkFailure.
async::Task<std::optional<cluster::Answer>> relay(Visit& visit, const cluster::Peer& peer);

// The same for a call that has nowhere else to go.
async::Task<> relay_finally(Visit& visit, std::shared_ptr<cluster::Peer> peer);

// Carries bytes both ways. Each direction ends on its own, and a reset passes.
async::Task<> join(async::Loop& loop, async::Cancellation& hangup, async::Stream& client,
                   std::string_view from_client, async::Stream& node, std::string_view from_node);

}  // namespace dsec::gateway
