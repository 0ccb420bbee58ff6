#pragma once

#include "http/exchange.h"
#include "net/gateway/shared.h"

namespace dsec::net {

// Takes one request to the node, and its reply back. The gateway holds the sandbox's connection, so a call
// goes on through any number of the node's restarts.
async::Task<> relay_model_call(Shared& shared, Link& link, http::Exchange& exchange);

}  // namespace dsec::net
