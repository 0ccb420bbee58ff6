#pragma once

#include "api/route.h"

namespace dsec::api {

// Answers one request of docs/openapi.yaml.
async::Task<> handle(Parts parts, std::string_view admin_token, http::Exchange& exchange);

}  // namespace dsec::api
