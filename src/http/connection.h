#pragma once

#include <functional>

#include "async/stream.h"
#include "http/exchange.h"

namespace dsec::http {

using Handler = std::function<async::Task<>(Exchange&)>;

// Serves HTTP/1.1 requests in turn, until either side ends the connection. Never throws.
async::Task<> serve_connection(async::Stream& stream, async::Cancellation& hangup, const Handler& handler);

}  // namespace dsec::http
