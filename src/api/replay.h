#pragma once

#include <boost/json/object.hpp>

#include "api/route.h"

namespace dsec::api {

// Does the operations of the request's JSON Lines in the sandbox that its path names, one at a time, until a
// result differs. It gives what docs/openapi.yaml calls a Replay.
async::Task<boost::json::object> replay_log(Context& context, bool goes_on);

}  // namespace dsec::api
