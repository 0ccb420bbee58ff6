#pragma once

#include "http/exchange.h"

// The errors for a request that fits no route.
namespace dsec::api {

Error no_route(const http::Request& request, const std::vector<std::string_view>& methods);

// `known` is parted by spaces.
void require_known_query(const http::Request& request, std::string_view known, bool takes_key = false);

}  // namespace dsec::api
