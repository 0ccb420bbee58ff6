#pragma once

#include "http/exchange.h"
#include "node/node.h"

namespace dsec::api {

// Answers one request of docs/openapi.yaml.
async::Task<> handle(node::Node& node, node::Services& services, http::Exchange& exchange);

}  // namespace dsec::api
