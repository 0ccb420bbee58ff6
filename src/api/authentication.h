#pragma once

#include <string>
#include <string_view>

#include "http/exchange.h"
#include "iam/directory.h"

namespace dsec::api {

// The id of the request's token. Empty if the request is the administrator's: it has that token, or is local
// and has none. Throws Code::unauthenticated.
std::string authenticate(const http::Request& request, std::string_view admin_token,
                         const iam::Directory& directory);

}  // namespace dsec::api
