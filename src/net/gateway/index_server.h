#pragma once

#include "http/exchange.h"
#include "net/gateway/shared.h"

namespace dsec::net {

// pypi.internal as that sandbox sees it: an index of PEP 503, less what its rules hide.
async::Task<> answer_index_call(Shared& shared, Link& link, http::Exchange& exchange);

}  // namespace dsec::net
