#pragma once

#include "api/reply.h"

// Load balancers ask for this without a token, and some in HTTP/1.0. So it is no Route, each of which has a
// caller.
namespace dsec::api {

bool asks_for_health(const http::Request& request);
async::Task<> tell_health(const http::Request& request, Reply& reply);

}  // namespace dsec::api
