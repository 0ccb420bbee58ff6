#pragma once

#include "builder/builds.h"
#include "http/exchange.h"
#include "node/node.h"

namespace dsec::api {

// Answers one request of docs/openapi.yaml.
async::Task<> handle(node::Node& node, node::Services& services, builder::Builds& builds,
                     std::string_view admin_token, http::Exchange& exchange);

}  // namespace dsec::api
