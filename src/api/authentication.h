#pragma once

#include <optional>
#include <string_view>

#include "base/error.h"
#include "http/exchange.h"

namespace dsec::api {

// Null if the request is the administrator's: it has the token, or is local and has none.
std::optional<Error> authenticate(const http::Request& request, std::string_view admin_token);

}  // namespace dsec::api
