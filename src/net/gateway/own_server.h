#pragma once

#include "base/fd.h"
#include "http/exchange.h"
#include "net/gateway/shared.h"

namespace dsec::net {

using Answer = async::Task<> (*)(Shared& shared, Link& link, http::Exchange& exchange);

// A connection on which the gateway itself answers that sandbox's HTTP requests.
Fd connect_to_own_server(Shared& shared, std::shared_ptr<Link> link, Answer answer);

}  // namespace dsec::net
