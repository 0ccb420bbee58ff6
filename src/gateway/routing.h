#pragma once

#include "gateway/visit.h"

namespace dsec::gateway {

// Decides where a call goes. One that it doesn't know goes to any node, which has the routes and their
// errors.
async::Task<> route(Visit& visit);

}  // namespace dsec::gateway
