#pragma once

#include "api/operations.h"

namespace dsec::api {

// Runs a route's handler, and puts the operation into its sandbox's log before the client learns its end.
// With a key it runs once, apart from its client, and the client gets the record.
async::Task<> run_logged(Context& context, const Route& route, const Logged& logged);

}  // namespace dsec::api
