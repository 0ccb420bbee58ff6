#pragma once

#include "api/route.h"

namespace dsec::api {

// Answers one request of docs/openapi.yaml.
async::Task<> handle(Parts parts, std::string_view admin_token, http::Exchange& exchange);

// The same for one that came from a rollout's worker.
async::Task<> handle_worker(Parts parts, const std::string& token, const iam::Confinement& confinement,
                            http::Exchange& exchange);

// Finds the route, checks the caller and runs the handler. It gives the error, and has not sent that.
async::Task<std::optional<Error>> dispatch(Parts parts, iam::Caller& caller, http::Exchange& exchange,
                                           Reply& reply);

}  // namespace dsec::api
